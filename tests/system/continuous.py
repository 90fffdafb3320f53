"""An agent in continuous mode, and the profiles that it exports, read with no code of Witness's."""
import gzip
import json
import signal
import time
from collections import namedtuple

from agent import Agent
from protobuf_reader import fields, numbers

WINDOW_SEC = 0.2
Sample = namedtuple("Sample", "stack labels values")


class Profile:
    def __init__(self, packed, labels=None):
        top = fields(gzip.decompress(packed))
        text = [string.decode() for string in top[6]]

        def rows(number):
            return [fields(row) for row in top.get(number, [])]

        def first(row, number):
            return row.get(number, [0])[0]

        functions = {first(row, 1): text[first(row, 2)] for row in rows(5)}
        locations = {first(row, 1): [functions[first(fields(line), 1)] for line in row.get(4, [])]
                     for row in rows(4)}
        self.labels, self.text = labels, text
        self.types = [text[first(row, 1)] for row in rows(1)]
        self.start_ns, self.duration_ns = first(top, 9), first(top, 10)
        self.end_ns = self.start_ns + self.duration_ns
        self.samples = [
            Sample([name for location in numbers(row.get(1, [])) for name in locations[location]],
                   {text[first(label, 1)]: text[first(label, 2)] for label in map(fields, row.get(3, []))},
                   dict(zip(self.types, numbers(row[2])))) for row in rows(2)]


def total(profiles, sample_type="samples", function=None):
    return sum(sample.values[sample_type] for profile in profiles for sample in profile.samples
               if function is None or function in sample.stack)


def gaps_ns(profiles):
    """Between each window and the next. An overlap is negative."""
    return [later.start_ns - earlier.end_ns for earlier, later in zip(profiles, profiles[1:])]


class Watcher(Agent):
    """Exports to a folder, unless `settings` say otherwise."""

    def __init__(self, host, *arguments, settings=None, **options):
        self.settings_path, self.exported = host.root / "settings.json", host.root / "home" / "exported"
        super().__init__(host, *arguments, RUNNER_CONFIG_FILE=self.settings_path, **options)
        self.read = {}
        self.configure(**(settings or {}))

    def configure(self, **settings):
        defaults = {"window_sec": WINDOW_SEC, "exporters": [{"type": "folder", "path": str(self.exported)}]}
        self.settings_path.write_text(json.dumps(defaults | settings))
        self.settings_path.chmod(0o644)

    def reload(self):
        self.signal(signal.SIGHUP)

    def profiles(self, sample_type="samples", **labels):
        """Those so far that have the type and the labels, oldest first."""
        for path in set(self.exported.glob("*.json")) - set(self.read):
            about = json.loads(path.read_text())
            self.read[path] = Profile(path.with_suffix(".pb.gz").read_bytes(), about["labels"])
        return sorted((profile for profile in self.read.values()
                       if sample_type in profile.types and labels.items() <= profile.labels.items()),
                      key=lambda profile: profile.start_ns)

    def until(self, probe):
        deadline = time.monotonic() + 60
        while not (result := probe()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.03)
        return result

    def next_profile(self, sample_type="samples", **labels):
        """One whose window began after this call."""
        now_ns = time.time_ns()
        return self.until(lambda: [profile for profile in self.profiles(sample_type, **labels)
                                   if profile.start_ns >= now_ns])[0]

    def busy_profile(self, function="hot", **labels):
        now_ns = time.time_ns()
        return self.until(lambda: [profile for profile in self.profiles(**labels)
                                   if profile.start_ns >= now_ns and total([profile], function=function)])[0]
