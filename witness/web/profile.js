const NO_NAME = -1;

/** @returns {Cost} */
function noCost() {
	return { head: 0, base: 0 };
}

/**
 * One sample type of a call tree, as flat arrays in which a parent comes before its children. Every question is
 * one pass over them, and objects are made only for what is on the screen.
 */
export class Profile {
	/**
	 * @param {AxisData} axis
	 * @param {number} typeIndex
	 * @param {Cost} divisors what each side's values are divided by, to make a mean of a sum
	 */
	constructor(axis, typeIndex = axis.defaultType, divisors = { head: 1, base: 1 }) {
		const { head, base } = axis.types[typeIndex],
			count = axis.tree.length / 2;

		this.axis = axis;
		this.names = axis.names;
		this.count = count;
		this.isComparison = Boolean(base);
		this.hasOwnCode = axis.functions.some(([isOwn]) => isOwn);
		this.units = { head: head.unit, base: (base ?? head).unit };
		this.parents = new Int32Array(count);
		this.ids = new Int32Array(count);
		this.firstChild = new Int32Array(count);
		this.nextSibling = new Int32Array(count);
		this.self = { head: new Float64Array(count), base: new Float64Array(count) };
		for (let node = 0; node < count; node++) {
			this.parents[node] = node - axis.tree[2 * node];
			this.ids[node] = axis.tree[2 * node + 1];
			// A file of differences has negative values, which count by their size.
			this.self.head[node] = Math.abs(head.values[node]) / divisors.head;
			this.self.base[node] = base ? Math.abs(base.values[node]) / divisors.base : 0;
		}
		this.total = { head: this.self.head.slice(), base: this.self.base.slice() };
		this.linkNodes();
		this.whole = this.add(noCost(), this.total, 0);
		this.isEmpty = !this.whole.head && !this.whole.base;
		this.outermost = this.findOutermost();
		this.rows = this.sumFunctions();
	}

	/** Sums each node into its parent, and lists there those that cost anything. */
	linkNodes() {
		const {
			parents,
			firstChild,
			nextSibling,
			total: { head, base },
		} = this;

		for (let node = this.count - 1; node > 0; node--) {
			const parent = parents[node];

			if (!head[node] && !base[node]) continue;
			head[parent] += head[node];
			base[parent] += base[node];
			nextSibling[node] = firstChild[parent];
			firstChild[parent] = node;
		}
	}

	/** Flags the nodes with no ancestor of their own name, so that recursion is counted once. */
	findOutermost() {
		const { parents, ids, firstChild, nextSibling } = this;
		const outermost = new Uint8Array(this.count),
			onStack = new Int32Array(this.names.length);

		for (let node = firstChild[0]; node;) {
			outermost[node] = onStack[ids[node]]++ ? 0 : 1;

			let next = firstChild[node];

			for (; !next && node; node = parents[node]) {
				onStack[ids[node]]--;
				next = nextSibling[node];
			}
			node = next;
		}
		return outermost;
	}

	/** @param {Cost} cost @param {Record<Side, Float64Array>} values @param {number} node */
	add(cost, values, node) {
		cost.head += values.head[node];
		cost.base += values.base[node];
		return cost;
	}

	/** @param {number} id */
	isOwn(id) {
		return id !== NO_NAME && this.axis.functions[id][0] === 1;
	}

	/** For each node, the name of the deepest first-party function on its path. */
	findOwners() {
		const owners = new Int32Array(this.count).fill(NO_NAME);

		for (let node = 1; node < this.count; node++)
			owners[node] = this.isOwn(this.ids[node]) ? this.ids[node] : owners[this.parents[node]];
		return owners;
	}

	/** @returns {FunctionRow[]} by name */
	sumFunctions() {
		const owners = this.findOwners(),
			rows = this.names.map((name, id) => ({
				id,
				name,
				isOwn: this.isOwn(id),
				self: noCost(),
				total: noCost(),
				yours: noCost(),
			}));

		for (let node = 1; node < this.count; node++) {
			const row = rows[this.ids[node]];

			this.add(row.self, this.self, node);
			if (this.outermost[node]) this.add(row.total, this.total, node);
			if (owners[node] !== NO_NAME) this.add(rows[owners[node]].yours, this.self, node);
		}
		return rows;
	}

	/** Those that cost anything. */
	functions() {
		return this.rows.filter(({ total }) => total.head || total.base);
	}

	/** @param {string} name */
	find(name) {
		return this.functions().find(row => row.name === name);
	}

	/** Where a function is written, and how the profile spells it. @param {number} id */
	source(id) {
		const [, file, line, spelling = this.names[id]] = this.axis.functions[id];

		return { file: this.axis.files[file], line, spelling };
	}

	/** @param {Cost} cost @param {Side} side */
	share(cost, side = 'head') {
		return cost[side] / (this.whole[side] || 1);
	}

	/** @param {Cost} cost */
	change(cost) {
		return this.share(cost, 'head') - this.share(cost, 'base');
	}

	/**
	 * Sums values under the name that `nameOf` gives each node, largest first.
	 * @param {Record<Side, Float64Array>} values
	 * @param {(node: number) => number} nameOf
	 * @returns {Neighbour[]}
	 */
	rank(values, nameOf) {
		const sums = this.names.map((name, id) => ({ id, name, cost: noCost() }));

		for (let node = 1; node < this.count; node++) {
			const id = nameOf(node);

			if (id !== NO_NAME) this.add(sums[id].cost, values, node);
		}
		return sums.filter(({ cost }) => cost.head || cost.base).sort((a, b) => b.cost.head - a.cost.head);
	}

	/** @param {number} id */
	callers(id) {
		const { ids, parents, outermost } = this;

		return this.rank(this.total, node => (ids[node] === id && outermost[node] ? ids[parents[node]] : NO_NAME));
	}

	/** A stack counts for what its deepest call of the function calls. @param {number} id */
	callees(id) {
		const { ids, parents } = this,
			via = new Int32Array(this.count).fill(NO_NAME);

		for (let node = 1; node < this.count; node++)
			if (ids[node] !== id) via[node] = ids[parents[node]] === id ? ids[node] : via[parents[node]];
		return this.rank(this.self, node => via[node]);
	}

	/** The first-party functions that lead to a function's own work. @param {number} id */
	owners(id) {
		const owners = this.findOwners();

		return this.rank(this.self, node => (this.ids[node] === id ? owners[node] : NO_NAME));
	}

	/** Matches part of a name in any case, or with "quotes" a whole name. `flags` are by name. @param {string} query */
	search(query) {
		const whole = /^".*"$/.test(query) ? query.slice(1, -1) : null,
			part = query.toLowerCase();
		const flags = this.names.map(name => name === whole || name.toLowerCase().includes(part));
		const inside = new Uint8Array(this.count),
			cost = noCost();

		for (let node = 1; node < this.count; node++) {
			inside[node] = inside[this.parents[node]] || Number(flags[this.ids[node]]);
			if (inside[node]) this.add(cost, this.self, node);
		}
		return { flags, cost };
	}

	/**
	 * The top of the call tree, or with `inverted` of the tree that goes from leaves to their callers.
	 * @param {boolean} inverted
	 */
	root(inverted) {
		/** @type {FlameNode} */
		const root = { id: NO_NAME, name: 'all', depth: 0, parent: null, index: 0, cost: this.whole };

		if (inverted) {
			root.tips = [];
			for (let node = 1; node < this.count; node++)
				if (this.self.head[node] || this.self.base[node]) root.tips.push(node, node);
		}
		return root;
	}

	/** @param {FlameNode} parent @param {number} index @returns {FlameNode} */
	childOf(parent, index) {
		const id = this.ids[index];

		return { id, name: this.names[id], depth: parent.depth + 1, parent, index, cost: noCost() };
	}

	/** @param {FlameNode} parent */
	calleesOfNode(parent) {
		const children = [];

		for (let index = this.firstChild[parent.index]; index; index = this.nextSibling[index]) {
			const child = this.childOf(parent, index);

			this.add(child.cost, this.total, index);
			children.push(child);
		}
		return children;
	}

	/** @param {FlameNode} parent @param {number[]} tips */
	callersOfNode(parent, tips) {
		/** @type {Map<number, FlameNode>} */
		const byId = new Map();

		for (let i = 0; i < tips.length; i += 2) {
			const leaf = tips[i],
				caller = tips[i + 1];

			if (!caller) continue;

			const child = byId.get(this.ids[caller]) ?? this.childOf(parent, caller);

			if (!child.tips) {
				child.tips = [];
				byId.set(child.id, child);
			}
			child.tips.push(leaf, this.parents[caller]);
			this.add(child.cost, this.self, leaf);
		}
		return [...byId.values()];
	}

	/** By name. They are built when first asked for. @param {FlameNode} node */
	children(node) {
		return (node.children ??= (node.tips ? this.callersOfNode(node, node.tips) : this.calleesOfNode(node)).sort(
			(a, b) => (a.name < b.name ? -1 : 1),
		));
	}

	/** One node that stands for several siblings. @param {FlameNode[]} members @returns {FlameNode} */
	bundle(members) {
		const { depth, parent } = members[0],
			cost = noCost();

		for (const member of members) {
			cost.head += member.cost.head;
			cost.base += member.cost.base;
		}
		return { id: NO_NAME, name: `${members.length} more`, depth, parent, index: 0, members, cost };
	}
}
