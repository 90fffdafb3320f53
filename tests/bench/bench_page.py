"""How soon the hub's page draws 100,000 nodes once their data has arrived, and how soon it zooms."""
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from hub import Hub
from hub_support import Tenant
from profile_store import CPU

sys.path.append(str(Path(__file__).parents[1] / "browser"))
from chromium import start_chromium  # noqa: E402
from visitor import Visitor  # noqa: E402

NODES, NAMES, LOADS = 100_000, 8000, 5
DRAW_MS_MAX, ZOOM_MS_MAX = 300, 50

# A task that is queued from a frame's callback runs once that frame has been rendered. Reading a pixel back
# makes the canvas finish its own drawing first.
AFTER_FRAME = """const afterFrame = then => requestAnimationFrame(() => setTimeout(() => {
    document.querySelector('canvas').getContext('2d').getImageData(0, 0, 1, 1);
    then(performance.now());
}));"""
WATCH = AFTER_FRAME + """window.drawn = new Promise(resolve => new MutationObserver((_, observer) => {
    if (document.querySelector('canvas')) {
        observer.disconnect();
        afterFrame(resolve);
    }
}).observe(document, {childList: true, subtree: true}));"""
DRAW_MS = """window.drawn.then(now => {
    const reply = performance.getEntriesByType('resource').find(({name}) => name.includes('page/graph'));
    arguments[0]([now - reply.responseEnd, reply.responseEnd - reply.startTime, reply.encodedBodySize]);
});"""
ZOOM_MS = AFTER_FRAME + """const [across, row, done] = arguments, canvas = document.querySelector('canvas');
const {left, top, width} = canvas.getBoundingClientRect(), before = location.hash, start = performance.now();
canvas.dispatchEvent(new MouseEvent('click', {clientX: left + across * width, clientY: top + 20 * row + 10}));
afterFrame(now => done(location.hash === before ? null : now - start));"""


def folded_tree():
    """Branches at every depth up to 60, with costs that have a long tail."""
    draw, paths, known = random.Random(1), [("main",)], set()
    while len(paths) < NODES:
        path = draw.choice(paths)
        for _ in range(draw.randint(1, 8)):
            number = draw.randrange(NAMES)
            path += (f"{'main' if number % 3 else 'net/http'}.(*Type{number % 90}).method{number}",)
            if len(path) > 60 or path in known or len(paths) == NODES:
                break
            known.add(path)
            paths.append(path)
    return [f"{';'.join(path)} {int(draw.paretovariate(1.5))}\n" for path in paths]


def upload(tenant, lines):
    for first in range(0, len(lines), 5000):
        body = "".join(lines[first:first + 5000]).encode()
        reply = tenant.call("POST", f"/ingest?name=big&from={int(time.time()) - 60 - first // 5000}", body)
        assert reply.status == 200, reply
    [axis] = tenant.call("GET", f"/api/page/graph?type={CPU}").json["axes"]
    assert len(axis["tree"]) // 2 == NODES + 1


def measure(visitor):
    browser, loads, zooms, draw = visitor.browser, [], [], random.Random(2)
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": WATCH})
    for _ in range(LOADS):
        visitor.visit(f"{visitor.hub.url}/#/explore?service=big")
        loads.append(browser.execute_async_script(DRAW_MS))
        for _ in range(8):
            for row in (draw.randint(2, 18), 0):
                zooms.append(browser.execute_async_script(ZOOM_MS, draw.uniform(0.05, 0.8), row))
    return loads, [ms for ms in zooms if ms is not None]


def main():
    with tempfile.TemporaryDirectory() as folder, Hub(Path(folder)) as hub, start_chromium() as browser:
        tenant = Tenant(hub)
        upload(tenant, folded_tree())
        loads, zooms = measure(Visitor(browser, hub).sign_in(tenant.admin))
    draws, replies, sizes = zip(*loads)
    print(f"{NODES:,} nodes: the hub replies in {statistics.median(replies):.0f} ms, {sizes[0] >> 10} KiB")
    print(f"{'':24}{'Runs':>5}{'Median':>10}{'Slowest':>10}{'Target':>10}")
    rows = [("Drawn, from its arrival", draws, DRAW_MS_MAX), ("Zoomed, in or out", zooms, ZOOM_MS_MAX)]
    for title, times, target in rows:
        print(f"{title:24}{len(times):5}{statistics.median(times):7.0f} ms{max(times):7.0f} ms{target:7} ms  "
              f"{'met' if max(times) <= target else 'MISSED'}")
    return 0 if all(max(times) <= target for _, times, target in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
