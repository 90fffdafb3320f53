"""The page of `report --html` and `diff --html`, used as a person would."""
import pytest
from batched_capture import write_capture
from profile_files import pprof
from screen import ROW_HEIGHT, Screen
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select
from support import witness

FOLDED = "main;parse;lex 3000\nmain;parse;tree 1000\nmain;render;lex 6000\n"


class Page(Screen):
    def __init__(self, browser, folder):
        super().__init__(browser)
        self.folder = folder

    def save(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.folder / name

    def open(self, *command):
        witness(*command, "--html", self.folder / "page.html")
        self.browser.get((self.folder / "page.html").as_uri())

    def report(self, content, *options):
        self.open("report", self.save("profile", content), *options)


@pytest.fixture
def page(browser, tmp_path):
    return Page(browser, tmp_path)


def test_a_click_zooms_in_and_an_ancestor_zooms_out(page):
    page.report(FOLDED)
    assert [page.name_at(across, 3) for across in (0.28, 0.38, 0.9)] == ["lex", "tree", "lex"]
    page.mouse_at(0.2, 2).click().perform()
    assert page.detail() == ["parse", "40.00% (4,000)"]
    assert [page.name_at(across, 3) for across in (0.38, 0.9)] == ["lex", "tree"]
    page.mouse_at(0.5, 0).click().perform()
    assert page.name_at(0.9, 2) == "render"


def test_search_highlights_sums_and_filters(page):
    page.report(FOLDED)
    plain = page.colour_at(0.9, 3)
    page.press("/", "LE")
    assert page.find(".found").text == "Matched: 90.00% (9,000)"
    assert page.functions() == ["lex"]
    assert plain != page.colour_at(0.9, 3) == page.colour_at(0.25, 3) != page.colour_at(0.38, 3)
    page.press(Keys.BACKSPACE * 2)
    assert page.colour_at(0.9, 3) == plain


def test_inverting_puts_leaves_above_their_callers(page):
    page.report(FOLDED)
    page.find("[name=invert]").click()
    assert [page.name_at(0.8, row) for row in (1, 2, 3)] == ["lex", "render", "main"]


def test_recursion_counts_once_and_libraries_are_charged_to_own_code(page):
    page.report("main;walk;walk;walk 10\nmain;walk;visit;walk;malloc 60\nmain;malloc 30\n")
    assert page.texts("tbody td")[:12] == ["malloc", "90", "90.00%", "90", "90.00%", "",
                                           "walk", "10", "10.00%", "70", "70.00%", "70.00%"]
    page.find("[name=own]").click()
    assert page.functions() == ["walk", "main", "visit"]


def test_the_keyboard_moves_and_zooms(page):
    page.report(FOLDED)
    page.find(".flame").send_keys(Keys.DOWN, Keys.DOWN)
    assert page.detail()[0] == "render"
    page.press(Keys.LEFT, Keys.ENTER)
    assert page.name_at(0.9, 3) == "tree"
    page.press(Keys.ESCAPE)
    assert page.name_at(0.91, 3) == "lex"


def test_the_end_of_a_very_deep_stack_can_be_reached(page):
    page.report(";".join(f"f{depth}" for depth in range(1, 5001)) + " 1\n")
    page.browser.execute_script("document.querySelector('.flame').scrollTop = 1e9")
    last_row = page.find("canvas").size["height"] / ROW_HEIGHT - 1
    assert page.name_at(0.5, last_row) == "f5000"


def test_frames_too_narrow_to_draw_can_be_reached(page):
    page.report("".join(f"main;f{i:04} 1\n" for i in range(8000)))
    assert page.name_at(0.2, 2) == "1000 more"
    page.mouse_at(0.2, 2).click().perform()
    assert page.name_at(0.5005, 2) in ("f1499", "f1500", "f1501")


def test_the_table_sorts_by_any_column(page):
    page.report(FOLDED)
    assert page.texts("tbody tr:first-child td") == ["lex", "9,000", "90.00%", "9,000", "90.00%", "90.00%"]
    page.find("th:nth-child(4) button").click()
    assert page.functions() == ["main", "lex", "render", "parse", "tree"]
    page.find("th:nth-child(4) button").click()
    assert page.functions() == ["tree", "parse", "render", "lex", "main"]


def test_axes_and_types_can_be_switched(page):
    types = ["alloc_objects/count", "alloc_space/bytes", "inuse_space/bytes"]
    page.report(pprof({("freed",): [7, 3 * 2**20, 0], ("kept",): [1, 2**20, 2048]}, types),
                "--type", "alloc_objects")
    assert page.detail() == ["all", "100.00% (8)"]
    Select(page.find("[name=type]")).select_by_visible_text("alloc_space")
    assert page.detail() == ["all", "100.00% (4.00 MiB)"]
    Select(page.find("[name=axis]")).select_by_visible_text("inuse")
    assert (page.functions(), page.detail()) == (["kept"], ["all", "100.00% (2.00 KiB)"])


def test_a_capture_offers_every_axis_and_the_wall_view(page):
    page.open("report", write_capture(page.folder))
    assert page.texts("[name=axis] option") == ["cpu", "offcpu", "lock", "syscall", "io", "wall"]
    Select(page.find("[name=axis]")).select_by_visible_text("wall")
    assert page.detail() == ["all", "100.00% (20.00 s)"]
    Select(page.find("[name=axis]")).select_by_visible_text("lock")
    assert page.detail() == ["all", "none seen"]


def test_names_stay_text(page):
    names = ["</script><script>document.title='run'</script>", "<!--<script>", "<img src=x onerror=alert(1)>",
             "\"'`${x}\\u0041&amp;", "__proto__", "größe 🔥"]
    page.open("report", page.save("<b>.pprof", pprof({(name,): [10 - i] for i, name in enumerate(names)})))
    assert page.functions() == names
    assert page.texts("img, b") == [] and len(page.texts("script")) == 2
    assert page.browser.title.endswith("/<b>.pprof, read as pprof · Witness")
    page.find("tbody tr:nth-child(4) button").click()
    assert page.functions() == [names[3]]


def test_the_policy_lets_nothing_be_fetched(page):
    page.report(FOLDED)
    assert page.browser.execute_async_script(
        "fetch('data:,x').then(() => 'fetched', () => 'blocked').then(arguments[0])") == "blocked"
    assert "Content Security Policy" in page.browser.get_log("browser")[0]["message"]


def test_a_dark_narrow_window_needs_no_sideways_scrolling(page):
    page.emulate(360, "dark")
    page.report(FOLDED + "main;" + "long" * 100 + " 1\n")
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert max(page.colour_at(0.9, 0)[:3]) < 128


def test_a_diff_shows_the_verdict_and_colours_by_share(page):
    def folded(clone, parse):
        return f"main;parse.isra.{clone} {parse}\nmain;render 6000\nmain;store 6000\n"

    old, new = page.save("old", folded(0, 3000)), page.save("new", folded(1, 8000))
    page.open("diff", "--base", old, "--head", new)
    assert "parse" in page.find("h1.regressed").text
    assert page.texts("tbody tr:first-child td")[:4] == ["parse", "20.00%", "40.00%", "+20.00"]
    red, _, blue, _ = page.colour_at(0.35, 2)
    assert red > blue + 50
    red, _, blue, _ = page.colour_at(0.95, 2)
    assert blue > red + 50
    Select(page.find("[name=widths]")).select_by_visible_text("before")
    assert page.name_at(0.35, 2) == "render"
    page.browser.find_element(By.XPATH, "//ol//button[.='parse']").click()
    assert page.find(".found").text == "Matched: 20.00% (3,000) → 40.00% (8,000), +20.00 points"


def test_a_skipped_axis_is_named_and_not_drawn(page):
    old = page.save("old", pprof({("f",): [5000]}, ["cpu_samples/count"]))
    new = page.save("new", pprof({("f",): [5000, 1]}, ["cpu_samples/count", "<b>locks/count"]))
    page.open("diff", "--base", old, "--head", new)
    assert any(note.startswith("Skipped <b>locks: ") for note in page.texts(".notes li"))
    assert page.texts("[name=axis] option") == ["cpu"]
