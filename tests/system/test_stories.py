"""The verdict on every axis, from real captures."""
import shop
from rig import needs_root
from support import witness_json


@needs_root
def test_failing_connects_are_one_story_and_an_unchanged_service_has_none(tmp_path):
    runs = [("base", [], shop.RATE), ("same", [], shop.RATE), ("head", ["connects"], shop.RATE),
            ("again", ["connects"], shop.RATE)]
    shop.capture_together(shop.build(tmp_path), tmp_path, runs, "--duration", 4, "--warmup", 0,
                          "--budget", 20)

    def findings(*heads):
        options = [word for head in heads for word in ("--head", tmp_path / head)]
        return witness_json("diff", "--base", tmp_path / "base", *options)["findings"]

    story = findings("head", "again")[0]
    assert [story[key] for key in ("axis", "function", "behaviour", "trend", "confirmed")] == [
        "event", "notify_billing", "failed connect", "new", True]
    assert "ECONNREFUSED" in [each.get("errno") for each in story["evidence"]]
    assert findings("same") == findings("head", "same") == []
