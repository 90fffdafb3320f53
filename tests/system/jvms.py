"""The JVMs under test, and the fixtures that they run."""
import functools
import glob

from rig import build
from runtimes import Live, conda, matrix
from support import FIXTURES


def debian_tool(name):
    return glob.glob(f"/usr/lib/jvm/java-17-openjdk-*/bin/{name}")[0]


@functools.cache
def classes():
    sources = sorted(f"java/{path.name}" for path in (FIXTURES / "java").glob("*.java"))
    return build("classes", debian_tool("javac"), "-J-XX:TieredStopAtLevel=1", "-d", "{out}", *sources)


class Jvm(Live):
    def __init__(self, release, java):
        super().__init__(str(release), java, "-Xmx256m", "-cp", classes, "Split", name="Split.{}")
        self.release = release

    def main(self, main_class, *arguments, options=()):
        java, *words = self.command(main_class, *arguments, without_script=True)
        return [java, *options, *words]


DEBIAN = Jvm(17, lambda: debian_tool("java"))
NEWER = matrix(*(Jvm(release, conda("java", f"openjdk={release}")) for release in (21, 25)))
