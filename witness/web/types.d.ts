// The data that graph.c prints, and the JSON of `witness diff`.

type Side = 'base' | 'head';
type Cost = Record<Side, number>;
type Child = Node | string | null | undefined | false;

/** What each node of the tree costs by itself. */
interface Column { unit: string; values: number[] }
interface TypeData { name: string; head: Column; base?: Column }

interface AxisData {
	name: string;
	names: string[];
	files: string[];
	/** By name. `spelling` is there when a comparison has shortened the name. */
	functions: [isOwn: number, file: number, line: number, spelling?: string][];
	/** Two numbers for each node: how far back its parent is, and its name. The root is first, with the name -1. */
	tree: number[];
	types: TypeData[];
	defaultType: number;
}

interface Finding {
	axis: string;
	type: string;
	direction: string;
	confirmed: boolean;
	summary: string;
	function: string;
	via: string | null;
	file: string | null;
	line: number | null;
	interval?: number[];
	evidence?: Finding[];
}

/** One that has `per` was compared as an amount, and has none of the members after it. */
interface Measure {
	axis: string;
	label: string;
	per?: string;
	base: { runs: number; samples: number };
	head: { runs: number; samples: number };
	detectable: number;
}

interface Diff {
	verdict: string;
	headline: string;
	findings: Finding[];
	skipped: { axis: string; reason: string }[];
	withdrawn?: Finding[];
	compared?: Measure[];
	notes?: string[];
}

/** A box of the flame graph. */
interface FlameNode {
	/** The number of its name, or -1. */
	id: number;
	name: string;
	depth: number;
	parent: FlameNode | null;
	cost: Cost;
	/** Its place in the call tree. */
	index: number;
	/** In an inverted graph, a pair for each stack: the node that has its cost, and its next caller. */
	tips?: number[];
	children?: FlameNode[];
	/** The siblings that a bundle stands for. */
	members?: FlameNode[];
}

/** `yours` is a first-party function's own work with that of the libraries which it calls. */
interface FunctionRow { id: number; name: string; isOwn: boolean; self: Cost; total: Cost; yours: Cost }
interface Neighbour { id: number; name: string; cost: Cost }

/** All that a reader can change about a graph. `zoom` is a path of names. */
interface ExplorerState { search: string; inverted: boolean; side: Side; ownOnly: boolean; zoom: string[] }
