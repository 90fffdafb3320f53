// What the flame graph and the table draw. `stacks` are arrays of indexes into `names`, root first. `head`, and
// `base` in a comparison, are {unit, values} with one value for each stack.
export class Profile {
	constructor({ names, stacks, head, base = null }) {
		Object.assign(this, { names, stacks, head, base });
		this.rows = stacks.map((_, row) => row).filter(row => head.values[row] || (base && base.values[row]));
		this.whole = this.costOf(this.rows);
	}

	// A cost is {head, base}. A file of differences has negative values, which count by their size.
	addRow(cost, row) {
		cost.head += Math.abs(this.head.values[row]);
		if (this.base)
			cost.base += Math.abs(this.base.values[row]);
	}

	costOf(rows) {
		const cost = { head: 0, base: 0 };

		for (const row of rows)
			this.addRow(cost, row);
		return cost;
	}

	share(cost, side) {
		return cost[side] / (this.whole[side] || 1);
	}

	change(cost) {
		return this.share(cost, 'head') - this.share(cost, 'base');
	}

	// The top of the call tree, or with `inverted` of the tree that goes from leaves to their callers.
	root(inverted) {
		return { id: -1, name: 'all', depth: 0, parent: null, inverted, rows: this.rows, cost: this.whole };
	}

	// Built when first asked for, so that a huge profile costs only what is on the screen.
	children(node) {
		if (node.children)
			return node.children;

		const { inverted, depth } = node, byId = new Map();

		for (const row of node.rows) {
			const stack = this.stacks[row], id = stack[inverted ? stack.length - 1 - depth : depth];

			if (id === undefined)
				continue;
			if (!byId.has(id))
				byId.set(id, { id, name: this.names[id], depth: depth + 1, parent: node, inverted, rows: [] });
			byId.get(id).rows.push(row);
		}
		node.children = [...byId.values()].sort((a, b) => a.name < b.name ? -1 : 1);
		for (const child of node.children)
			child.cost = this.costOf(child.rows);
		return node.children;
	}

	// One node that stands for several siblings.
	bundle(members) {
		const { depth, parent } = members[0], cost = this.costOf(members.flatMap(node => node.rows));

		return { name: `${members.length} more`, depth, parent, members, cost };
	}

	// Each function's self and total cost, with recursion counted once.
	functions() {
		const all = this.names.map((name, id) =>
			({ id, name, self: { head: 0, base: 0 }, total: { head: 0, base: 0 } }));
		const lastRow = new Int32Array(all.length).fill(-1);

		for (const row of this.rows) {
			const stack = this.stacks[row];

			for (const id of stack) {
				if (lastRow[id] !== row)
					this.addRow(all[id].total, row);
				lastRow[id] = row;
			}
			if (stack.length)
				this.addRow(all[stack[stack.length - 1]].self, row);
		}
		return all.filter(({ id }) => lastRow[id] >= 0);
	}

	// Matches part of a name in any case, or with "quotes" a whole name. `flags` are by name.
	search(query) {
		const whole = /^".*"$/.test(query) ? query.slice(1, -1) : null, part = query.toLowerCase();
		const flags = this.names.map(name => name === whole || name.toLowerCase().includes(part));

		return { flags, cost: this.costOf(this.rows.filter(row => this.stacks[row].some(id => flags[id]))) };
	}
}
