"""PHP's frames, from live interpreters."""
from pathlib import Path

import pytest

from rig import needs_root, running
from runtimes import (Live, Promises, assert_declined, assert_layout, capture_running, capture_work, conda,
                      line_of, matrix, named_share, places, total_in_order)
from support import FIXTURES, run

WAYS = "runtimes/ways.php"
METHOD = "Shop\\Cart::größe"


def with_jit(kind):
    return Live(f"debian-{kind}-jit", "/usr/bin/php", "-dopcache.enable_cli=1",
                "-dopcache.jit_buffer_size=16M", f"-dopcache.jit={kind}", "runtimes/shop.php")


def sibling(live, program):
    return Path(live.command()[0]).with_name(program)


class TestPhp(Promises):
    versions = [Live("debian", "/usr/bin/php", "runtimes/shop.php")] + matrix(
        with_jit("function"),
        *(Live(f"8.{minor}", conda("php", f"php=8.{minor}"), "runtimes/shop.php") for minor in (0, 1, 5)))

    @pytest.fixture(scope="class")
    def mixed(self, live, tmp_path_factory):
        return capture_running(live.script(WAYS), tmp_path_factory.mktemp("mixed") / "capture", 0.5)

    def test_the_table_agrees_with_the_headers(self, live):
        assert_layout("runtimes/php_layout.c", "ptop/runtimes/php/layout.c", "-D_GNU_SOURCE",
                      *run(sibling(live, "php-config"), "--includes").stdout.split())

    def test_methods_built_in_functions_and_generators_follow_their_callers(self, mixed):
        assert total_in_order(mixed, "{main}", "Shop\\request", METHOD, "array_map", "Shop\\spin") > 20
        assert total_in_order(mixed, "Shop\\request", "Shop\\Cart::digest", "md5", "PHP_MD5Update") > 20
        assert total_in_order(mixed, "{main}", "Generator::current", "Shop\\numbers", "Shop\\spin") > 20

    def test_frames_have_their_file_and_line(self, mixed):
        assert (METHOD, "ways.php", line_of(WAYS, "through C")) in places(mixed)

    @pytest.mark.parametrize("opcache", [0, 1])
    def test_short_forked_workers_are_named_whether_or_not_requests_free_their_code(self, live, tmp_path,
                                                                                    opcache):
        with running("/usr/bin/python3", FIXTURES / "runtimes/fastcgi_load.py", FIXTURES / WAYS,
                     tmp_path / "socket", sibling(live, "php-cgi"), f"-dopcache.enable={opcache}") as load:
            capture = capture_work(int(load.greeting), tmp_path / "capture", 0.8)
        assert capture.share("{main}", "Shop\\request") > 0.5
        assert capture.share("[unreadable]") < 0.01


@needs_root
def test_code_that_the_tracing_jit_compiled_is_named(tmp_path):
    capture = capture_running(with_jit("tracing").command("v1"), tmp_path / "capture", 0.5)
    assert named_share(capture, "serve") >= 0.99
    assert capture.share("half") == pytest.approx(0.5, abs=0.1)


@needs_root
def test_an_unknown_version_keeps_its_native_frames_and_says_so(tmp_path):
    assert_declined(tmp_path, "PHP=20990101",
                    "PHP functions are not named, and stacks have native frames only: "
                    "the version with API 20990101 is not supported")
