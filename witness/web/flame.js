import { element } from './dom.js';

const ROW_HEIGHT = 20;
const NARROWEST_BOX = 1;
const NARROWEST_LABEL = 28;
const BUNDLES_MAX = 8;
const BUNDLE_SIZE_MIN = 30;
const FULL_COLOUR_CHANGE = 0.1;

// A flame graph with its root on top. Only the rows in view are painted, so depth costs nothing.
export class FlameGraph {
	// `onPoint` is told of the node under the pointer or the keyboard's cursor.
	constructor(onPoint) {
		this.onPoint = onPoint;
		this.canvas = element('canvas', {
			click: event => this.zoom(this.nodeAt(event)),
			mousemove: event => onPoint(this.nodeAt(event) || this.cursor),
			mouseleave: () => onPoint(this.cursor),
		});
		this.content = element('div', {}, this.canvas);
		this.element = element('div', {
			class: 'flame', tabindex: 0, role: 'application',
			'aria-label': 'Flame graph. Arrow keys move, Enter zooms, Escape zooms out.',
			scroll: () => this.paint(),
			keydown: event => this.onKey(event),
		}, this.content);
		this.matches = null;
		new ResizeObserver(() => requestAnimationFrame(() => this.layOut())).observe(this.element);
		matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.paint());
	}

	// Widths follow `side`, which is 'head' or 'base'.
	show(profile, { inverted = false, side = 'head' } = {}) {
		Object.assign(this, { profile, side, root: profile.root(inverted) });
		this.zoom(this.root);
	}

	// `matches` has a flag for each name, or is null.
	highlight(matches) {
		this.matches = matches;
		this.paint();
	}

	zoom(node) {
		if (!node)
			return;
		this.focus = node;
		this.layOut();
		this.moveCursor(node.members ? this.nodesAt(node.depth)[0] : node);
	}

	// Fills `rows` with boxes from left to right.
	layOut() {
		if (!this.profile)
			return;

		const { focus } = this, width = this.element.clientWidth;

		this.scale = width / (focus.cost[this.side] || 1);
		this.rows = [];
		for (let node = focus; node; node = node.parent)
			this.rows[node.depth] = [{ node, x: 0, width }];
		if (focus.members)
			this.rows[focus.depth] = this.boxesFor(focus.members, 0);
		for (let row = this.rows[focus.depth]; ;) {
			row = row.flatMap(({ node, x }) => node.members ? [] : this.boxesFor(this.profile.children(node), x));
			if (!row.length)
				break;
			this.rows.push(row);
		}
		this.content.style.height = `${this.rows.length * ROW_HEIGHT}px`;
		this.paint();
	}

	// Siblings too narrow to draw go last, in bundles that can be zoomed into like any node.
	boxesFor(siblings, x) {
		const widthOf = node => node.cost[this.side] * this.scale;
		const narrow = siblings.filter(node => widthOf(node) > 0 && widthOf(node) < NARROWEST_BOX);
		const perBundle = Math.max(Math.ceil(narrow.length / BUNDLES_MAX), BUNDLE_SIZE_MIN), bundles = [];

		for (let first = 0; first < narrow.length; first += perBundle)
			bundles.push(this.profile.bundle(narrow.slice(first, first + perBundle)));
		return [...siblings, ...bundles].filter(node => widthOf(node) >= NARROWEST_BOX).map(node => {
			const box = { node, x, width: widthOf(node) };

			x += box.width;
			return box;
		});
	}

	paint() {
		if (!this.rows)
			return;

		const { clientWidth: width, clientHeight, scrollTop } = this.element, ratio = devicePixelRatio;
		const height = Math.min(clientHeight, this.rows.length * ROW_HEIGHT);
		const style = getComputedStyle(this.element), context = this.canvas.getContext('2d');
		const theme = Object.fromEntries(['text', 'neutral', 'match', 'grew', 'shrank', 'frame-lightness'].map(
			name => [name, style.getPropertyValue(`--${name}`).trim()]));

		Object.assign(this.canvas, { width: width * ratio, height: height * ratio });
		Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
		context.setTransform(ratio, 0, 0, ratio, 0, -scrollTop * ratio);
		context.font = `12px ${style.fontFamily}`;
		context.textBaseline = 'middle';
		this.letterWidth = context.measureText('m').width;
		for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth * ROW_HEIGHT < scrollTop + height; depth++)
			for (const box of this.rows[depth] || [])
				this.paintBox(context, theme, box, depth * ROW_HEIGHT);
	}

	paintBox(context, theme, { node, x, width }, y) {
		const shape = [x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1];
		const matched = this.matches && (node.members || [node]).some(({ id }) => this.matches[id]);
		const faded = this.matches ? !matched : Boolean(node.members) || node.depth < this.focus.depth;
		const fill = (colour, alpha) => {
			Object.assign(context, { fillStyle: colour, globalAlpha: alpha * (faded ? 0.45 : 1) });
			context.fillRect(...shape);
		};

		if (matched) {
			fill(theme.match, 1);
		} else if (node.members || node === this.root) {
			fill(theme.neutral, 1);
		} else if (this.profile.base) {
			const change = this.profile.change(node.cost);

			fill(theme.neutral, 1);
			fill(change > 0 ? theme.grew : theme.shrank, Math.min(Math.abs(change) / FULL_COLOUR_CHANGE, 1));
		} else {
			fill(`hsl(${hueOf(node.name)}, 72%, ${theme['frame-lightness']})`, 1);
		}
		Object.assign(context, { fillStyle: theme.text, strokeStyle: theme.text, globalAlpha: faded ? 0.7 : 1 });
		if (width >= NARROWEST_LABEL)
			context.fillText(shorten(node.name, (width - 8) / this.letterWidth), x + 4, y + ROW_HEIGHT / 2, width - 8);
		if (node === this.cursor)
			context.strokeRect(x + 0.5, y + 0.5, shape[2] - 1, shape[3] - 1);
	}

	nodeAt({ offsetX, offsetY }) {
		const row = this.rows[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)] || [];
		const box = row.find(({ x, width }) => offsetX >= x && offsetX < x + width);

		return box ? box.node : null;
	}

	moveCursor(node) {
		if (!node)
			return;

		const view = this.element, top = node.depth * ROW_HEIGHT;

		this.cursor = node;
		view.scrollTop = Math.max(Math.min(view.scrollTop, top), top + 3 * ROW_HEIGHT - view.clientHeight);
		this.paint();
		this.onPoint(node);
	}

	nodesAt(depth) {
		return (this.rows[depth] || []).map(box => box.node);
	}

	onKey(event) {
		const { cursor, side } = this, row = this.nodesAt(cursor.depth);
		const widestChild = () => this.nodesAt(cursor.depth + 1).filter(node => node.parent === cursor)
			.sort((a, b) => b.cost[side] - a.cost[side])[0];
		const action = {
			ArrowUp: () => this.moveCursor(cursor.parent),
			ArrowDown: () => this.moveCursor(widestChild()),
			ArrowLeft: () => this.moveCursor(row[row.indexOf(cursor) - 1]),
			ArrowRight: () => this.moveCursor(row[row.indexOf(cursor) + 1]),
			Enter: () => this.zoom(cursor),
			Escape: () => this.zoom(this.root),
		}[event.key];

		if (action && !event.altKey && !event.metaKey) {
			event.preventDefault();
			action();
		}
	}
}

// A warm hue that a function keeps wherever it appears.
function hueOf(name) {
	let hash = 0;

	for (let i = 0; i < name.length; i++)
		hash = (hash * 31 + name.charCodeAt(i)) >>> 0;
	return 8 + hash % 42;
}

// A name that does not fit loses its package path first, since its neighbours have the same one.
function shorten(name, letters) {
	const fitted = name.length <= letters ? name : name.replace(/^[\w.$@/-]*\//, '');

	return fitted.length <= letters ? fitted : `${fitted.slice(0, letters - 1)}…`;
}
