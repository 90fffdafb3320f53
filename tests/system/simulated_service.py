"""Seeded profiles of a made-up service, with sampling error and noise from run to run."""
import collections
import math
import random

OWN = r"^app\."


class Service:
    """A random call tree of first-party functions with long-tailed costs, some spent in shared libraries."""

    def __init__(self, seed, functions):
        self.random = random.Random(seed)
        paths = [("app.main",)]
        for number in range(functions):
            paths.append((*self.random.choice(paths[:1 + len(paths) // 3]), f"app.f{number}"))
        self.costs = {}
        for rank, path in enumerate(self.random.sample(paths[1:], functions), 2):
            self.costs[path] = 1 / rank
            for library in self.random.sample(range(8), 3):
                self.costs[(*path, f"lib.entry{library}",
                            f"lib.leaf{library % 3}")] = self.random.random() / rank
        self.paths = paths[1:]

    def regress(self, points):
        """The name of one of the cheaper functions, and costs with which it takes so many points more."""
        total = sum(self.costs.values())
        path = self.random.choice(sorted(self.paths, key=self.costs.get)[:len(self.paths) // 2])
        return path[-1], {**self.costs, path: self.costs[path] + total * points / (100 - points)}

    def run(self, samples, costs=None, noise=0.06):
        """Each function and each stack is off by its own random factor."""
        costs = costs or self.costs
        factors = collections.defaultdict(lambda: math.exp(self.random.gauss(0, noise)))
        weights = [cost * factors[stack] * factors[[name for name in stack if name.startswith("app.")][-1]]
                   for stack, cost in costs.items()]
        return collections.Counter(";".join(stack)
                                   for stack in self.random.choices(list(costs), weights, k=samples))


def write_folded(path, stacks):
    path.write_text("".join(f"{stack} {count}\n" for stack, count in stacks.items()))
    return path
