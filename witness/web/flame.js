/** @import { Profile } from './profile.js' */
import { element } from './dom.js';

const ROW_HEIGHT = 20;
const NARROWEST_BOX = 1;
const NARROWEST_LABEL = 28;
const BUNDLES_MAX = 8;
const BUNDLE_SIZE_MIN = 30;
const FULL_COLOUR_CHANGE = 0.1;
const ARROW_CHANGE = 0.01;
const SHADES = 8;

/** @typedef {{node: FlameNode, x: number, width: number}} Box */
/** @typedef {ReturnType<typeof readTheme>} Theme */

/** A flame graph with its root on top. Only the rows in view are painted, so depth costs nothing. */
export class FlameGraph {
	/**
	 * @param {Profile} profile
	 * @param {object} listeners
	 * @param {(node: FlameNode) => void} listeners.onPoint told of the node under the pointer or the cursor
	 * @param {() => void} listeners.onZoom
	 * @param {() => void} listeners.onOpen
	 */
	constructor(profile, listeners) {
		this.profile = profile;
		this.listeners = listeners;
		/** @type {Side} */
		this.side = 'head';
		this.root = profile.root(false);
		this.focus = this.root;
		this.cursor = this.root;
		/** @type {Box[][]} */
		this.rows = [];
		/** @type {boolean[] | null} */
		this.matches = null;
		this.width = 0;
		this.canvas = element('canvas', {
			click: event => this.zoom(this.nodeAt(event)),
			mousemove: event => listeners.onPoint(this.nodeAt(event) ?? this.cursor),
			mouseleave: () => listeners.onPoint(this.cursor),
		});
		this.content = element('div', {}, this.canvas);
		this.element = element(
			'div',
			{
				class: 'flame',
				tabindex: 0,
				role: 'application',
				'aria-label': 'Flame graph. Arrow keys move, Enter zooms, Escape zooms out, and I picks the function.',
				scroll: () => this.paint(),
				keydown: event => this.onKey(event),
				// style.css gives the colour a transition, so this tells of a change of theme.
				transitionend: () => this.paint(),
			},
			this.content,
		);
		new ResizeObserver(() => this.fitWidth()).observe(this.element.appendChild(element('div', { class: 'ruler' })));
	}

	/** @param {ExplorerState} state */
	show({ inverted, side, zoom }) {
		this.side = side;
		this.root = this.focus = this.profile.root(inverted);
		for (const name of zoom) {
			const child = this.profile.children(this.focus).find(node => node.name === name && node.cost[side]);

			if (!child) break;
			this.focus = child;
		}
		this.layOut();
		this.moveCursor(this.focus);
	}

	/** The names from the root to what fills the width. */
	path() {
		const names = [];

		for (let node = this.focus; node.parent; node = node.parent) if (!node.members) names.push(node.name);
		return names.reverse();
	}

	/** @param {boolean[] | null} matches by name */
	highlight(matches) {
		this.matches = matches;
		this.paint();
	}

	/** @param {FlameNode | undefined} node */
	zoom(node) {
		if (!node) return;
		this.focus = node;
		this.layOut();
		this.moveCursor(node.members ? this.nodesAt(node.depth)[0] : node);
		this.listeners.onZoom();
	}

	fitWidth() {
		if (this.element.clientWidth === this.width) return;
		this.layOut();
		this.scrollTo(this.cursor);
		this.paint();
	}

	/** Fills `rows` with boxes from left to right. */
	layOut() {
		const { focus } = this,
			width = (this.width = this.element.clientWidth);
		const scale = width / (focus.cost[this.side] || 1);

		this.rows = [];
		for (let node = /** @type {FlameNode | null} */ (focus); node; node = node.parent)
			this.rows[node.depth] = [{ node, x: 0, width }];
		if (focus.members) this.rows[focus.depth] = this.addBoxes([], focus.members, 0, scale);
		for (let above = this.rows[focus.depth]; ;) {
			/** @type {Box[]} */
			const row = [];

			for (const { node, x } of above)
				if (!node.members) this.addBoxes(row, this.profile.children(node), x, scale);
			if (!row.length) break;
			this.rows.push((above = row));
		}
		this.content.style.height = `${this.rows.length * ROW_HEIGHT}px`;
	}

	/**
	 * Siblings too narrow to draw go last, in bundles that can be zoomed into like any node.
	 * @param {Box[]} row @param {FlameNode[]} siblings @param {number} x @param {number} scale
	 */
	addBoxes(row, siblings, x, scale) {
		/** @type {FlameNode[]} */
		const narrow = [];
		/** @param {FlameNode} node */
		const place = node => {
			const width = node.cost[this.side] * scale;

			if (width >= NARROWEST_BOX) {
				row.push({ node, x, width });
				x += width;
			} else if (width > 0 && !node.members) {
				narrow.push(node);
			}
		};

		siblings.forEach(place);

		const perBundle = Math.max(Math.ceil(narrow.length / BUNDLES_MAX), BUNDLE_SIZE_MIN);

		for (let first = 0; first < narrow.length; first += perBundle)
			place(this.profile.bundle(narrow.slice(first, first + perBundle)));
		return row;
	}

	paint() {
		const { width, canvas } = this,
			{ clientHeight, scrollTop } = this.element,
			ratio = devicePixelRatio;
		const height = Math.min(clientHeight, this.rows.length * ROW_HEIGHT),
			context = canvas.getContext('2d');

		if (!width || !context) return;

		const theme = readTheme(getComputedStyle(this.element));
		const pixels = { width: Math.round(width * ratio), height: Math.round(height * ratio) };

		// Setting a size makes a new buffer, even when it is the same.
		if (canvas.width !== pixels.width || canvas.height !== pixels.height) Object.assign(canvas, pixels);
		Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
		context.setTransform(ratio, 0, 0, ratio, 0, -scrollTop * ratio);
		context.clearRect(0, scrollTop, width + 1, height + 1);
		Object.assign(context, { font: theme.font, textBaseline: 'middle', strokeStyle: theme.text });

		const letterWidth = context.measureText('m').width;

		for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth * ROW_HEIGHT < scrollTop + height; depth++)
			for (const box of this.rows[depth] ?? []) this.paintBox(context, theme, box, letterWidth);
	}

	/** @param {FlameNode} node @param {Theme} theme */
	colourOf(node, theme) {
		if (node.id < 0 || this.profile.isComparison) return theme.neutral;
		return (this.profile.hasOwnCode && !this.profile.isOwn(node.id) ? theme.library : theme.own)[
			shadeOf(node.name)
		];
	}

	/** @param {CanvasRenderingContext2D} context @param {Theme} theme @param {Box} box @param {number} letterWidth */
	paintBox(context, theme, { node, x, width }, letterWidth) {
		const { matches } = this,
			y = node.depth * ROW_HEIGHT,
			inner = width > 3 ? width - 1 : width;
		const matched = matches && (node.members ?? [node]).some(({ id }) => matches[id]);
		const faded = matches ? !matched : Boolean(node.members) || node.depth < this.focus.depth;
		const change = this.profile.isComparison && node.id >= 0 ? this.profile.change(node.cost) : 0;

		context.globalAlpha = faded ? 0.45 : 1;
		context.fillStyle = matched ? theme.match : this.colourOf(node, theme);
		context.fillRect(x, y, inner, ROW_HEIGHT - 1);
		if (change && !matched) {
			context.globalAlpha *= Math.min(Math.abs(change) / FULL_COLOUR_CHANGE, 1);
			context.fillStyle = change > 0 ? theme.grew : theme.shrank;
			context.fillRect(x, y, inner, ROW_HEIGHT - 1);
		}
		if (width >= NARROWEST_LABEL) {
			const arrow = Math.abs(change) < ARROW_CHANGE ? '' : change > 0 ? '▲ ' : '▼ ';
			const label = arrow + shorten(node.name, (width - 8) / letterWidth - arrow.length);

			context.globalAlpha = faded ? 0.7 : 1;
			context.fillStyle = theme.text;
			context.fillText(label, x + 4, y + ROW_HEIGHT / 2, width - 8);
		}
		if (node === this.cursor) context.strokeRect(x + 0.5, y + 0.5, inner - 1, ROW_HEIGHT - 2);
	}

	/** @param {MouseEvent} event @returns {FlameNode | undefined} */
	nodeAt({ offsetX, offsetY }) {
		const row = this.rows[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)] ?? [];

		return row.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
	}

	/** @param {FlameNode} node */
	scrollTo(node) {
		const view = this.element,
			top = node.depth * ROW_HEIGHT;

		view.scrollTop = Math.max(Math.min(view.scrollTop, top), top + 3 * ROW_HEIGHT - view.clientHeight);
	}

	/** @param {FlameNode | null | undefined} node */
	moveCursor(node) {
		if (!node) return;
		this.cursor = node;
		this.scrollTo(node);
		this.paint();
		this.listeners.onPoint(node);
	}

	/** @param {number} depth */
	nodesAt(depth) {
		return (this.rows[depth] ?? []).map(box => box.node);
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		const { cursor, side } = this,
			row = this.nodesAt(cursor.depth);
		const widestChild = () =>
			this.nodesAt(cursor.depth + 1)
				.filter(node => node.parent === cursor)
				.sort((a, b) => b.cost[side] - a.cost[side])[0];
		const action = {
			ArrowUp: () => this.moveCursor(cursor.parent),
			ArrowDown: () => this.moveCursor(widestChild()),
			ArrowLeft: () => this.moveCursor(row[row.indexOf(cursor) - 1]),
			ArrowRight: () => this.moveCursor(row[row.indexOf(cursor) + 1]),
			Enter: () => this.zoom(cursor),
			Escape: () => this.zoom(this.root),
			i: this.listeners.onOpen,
		}[event.key];

		if (action && !event.altKey && !event.metaKey && !event.ctrlKey) {
			event.preventDefault();
			action();
		}
	}
}

/** @param {CSSStyleDeclaration} style */
function readTheme(style) {
	/** @param {string} name */
	const read = name => style.getPropertyValue(`--${name}`).trim();
	/** @param {number} hue @param {number} step @param {string} tone */
	const shades = (hue, step, tone) => Array.from({ length: SHADES }, (_, i) => `hsl(${hue + i * step} ${tone})`);

	return {
		font: `12px ${style.fontFamily}`,
		text: read('text'),
		neutral: read('neutral'),
		match: read('match'),
		grew: read('grew'),
		shrank: read('shrank'),
		own: shades(20, 3.5, read('own-tone')),
		library: shades(196, 5, read('library-tone')),
	};
}

/** A function keeps its shade wherever it appears. @param {string} name */
function shadeOf(name) {
	let hash = name.length;

	for (let i = Math.max(name.length - 12, 0); i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) >>> 0;
	return hash % SHADES;
}

/**
 * A name that does not fit loses its package path first, since its neighbours have the same one.
 * @param {string} name @param {number} letters
 */
function shorten(name, letters) {
	const fitted = name.length <= letters ? name : name.replace(/^[\w.$@/-]*\//, '');

	return fitted.length <= letters ? fitted : `${fitted.slice(0, Math.max(letters - 1, 0))}…`;
}
