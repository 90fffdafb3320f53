/** @import { Profile } from './profile.js' */
import { chooser, element, fill } from './dom.js';
import { FlameGraph } from './flame.js';
import { formatChange, formatShare, formatValue } from './format.js';
import { FunctionTable } from './table.js';

const SIDES = /** @type {const} */ (['head', 'base']);

/** A cost as a share and an amount; in a comparison, before and after. @param {Profile} profile @param {Cost} cost */
export function costText(profile, cost) {
	/** @param {Side} side */
	const on = side => `${formatShare(profile.share(cost, side))} (${formatValue(cost[side], profile.units[side])})`;

	if (profile.isEmpty) return 'none seen';
	return profile.isComparison
		? `${on('base')} → ${on('head')}, ${formatChange(profile.change(cost))} points`
		: on('head');
}

/** @param {Profile} profile */
function legendOf(profile) {
	/** @param {string} kind @param {string} text */
	const swatch = (kind, text) => element('span', { class: `swatch ${kind}` }, text);
	const reading = 'Each box is a function, below its caller, and as wide as its share. Click one to zoom.';

	if (profile.isComparison)
		return element(
			'p',
			{ class: 'legend hint' },
			swatch('grew', '▲ Grew'),
			swatch('shrank', '▼ Shrank'),
			`${reading} Colours and the table include noise; only findings are tested.`,
		);
	return element(
		'p',
		{ class: 'legend hint' },
		...(profile.hasOwnCode ? [swatch('own', 'Your code'), swatch('library', 'Libraries and kernel')] : []),
		reading,
	);
}

/** A flame graph and a function table of one Profile, with their controls. Put `element` anywhere in a page. */
export class Explorer {
	/**
	 * @param {Profile} profile
	 * @param {object} [options]
	 * @param {Partial<ExplorerState>} [options.state]
	 * @param {(state: ExplorerState) => void} [options.onChange]
	 * @param {(name: string) => void} [options.onOpen] given a function that is picked, which is otherwise highlighted
	 */
	constructor(profile, { state, onChange = () => {}, onOpen } = {}) {
		this.profile = profile;
		this.onChange = onChange;
		this.open = onOpen ?? (name => this.find(name));
		/** @type {ExplorerState} */
		this.state = { search: '', inverted: false, side: 'head', ownOnly: false, zoom: [], ...state };
		if (!profile.isComparison) this.state.side = 'head';
		this.query = element('input', {
			type: 'search',
			placeholder: 'Search functions',
			'aria-label': 'Search functions',
			value: this.state.search,
			input: () => this.set({ search: this.query.value }).applyFilters(),
		});
		this.found = element('output', { class: 'found' });
		this.detail = element('output', { class: 'detail' });
		this.opener = element(
			'button',
			{ name: 'details', hidden: !onOpen, click: () => this.openCursor() },
			'Details',
		);
		this.flame = new FlameGraph(profile, {
			onPoint: node => this.describe(node),
			onZoom: () => this.set({ zoom: this.flame.path() }),
			onOpen: () => this.openCursor(),
		});
		this.table = new FunctionTable(profile, this.open);
		this.element = element(
			'section',
			{ class: 'explorer' },
			this.toolbar(),
			this.found,
			this.detail,
			this.flame.element,
			legendOf(profile),
			this.ownFilter(),
			this.table.element,
		);
		this.flame.show(this.state);
		this.applyFilters();
	}

	toolbar() {
		const { state } = this;
		/** @param {Partial<ExplorerState>} changes */
		const redraw = changes => this.flame.show(this.set({ ...changes, zoom: [] }).state);

		return element(
			'div',
			{ class: 'toolbar' },
			this.query,
			this.profile.isComparison &&
				chooser('Widths', ['after', 'before'], SIDES.indexOf(state.side), index =>
					redraw({ side: SIDES[index] }),
				),
			element(
				'label',
				{ title: 'Put the functions that do the work on top, with their callers below' },
				element('input', {
					type: 'checkbox',
					name: 'invert',
					checked: state.inverted,
					change: event => redraw({ inverted: event.target.checked }),
				}),
				'Invert',
			),
			element('button', { name: 'reset', click: () => this.flame.zoom(this.flame.root) }, 'Reset zoom'),
			this.opener,
		);
	}

	ownFilter() {
		return (
			this.profile.hasOwnCode &&
			element(
				'div',
				{ class: 'toolbar' },
				element(
					'label',
					{},
					element('input', {
						type: 'checkbox',
						name: 'own',
						checked: this.state.ownOnly,
						change: event => this.set({ ownOnly: event.target.checked }).applyFilters(),
					}),
					'List only your code',
				),
			)
		);
	}

	/** @param {Partial<ExplorerState>} changes */
	set(changes) {
		this.onChange(Object.assign(this.state, changes));
		return this;
	}

	/** Highlights one function. @param {string} name */
	find(name) {
		this.query.value = `"${name}"`;
		this.set({ search: this.query.value }).applyFilters();
		this.flame.element.scrollIntoView({ block: 'nearest' });
		this.query.focus();
	}

	openCursor() {
		if (this.flame.cursor.id >= 0) this.open(this.flame.cursor.name);
	}

	applyFilters() {
		const query = this.state.search.trim(),
			result = query ? this.profile.search(query) : null;
		const ownOnly = this.state.ownOnly && this.profile.hasOwnCode;

		this.flame.highlight(result && result.flags);
		this.table.filter(row => (!result || result.flags[row.id]) && (row.isOwn || !ownOnly));
		this.found.textContent = result ? `Matched: ${costText(this.profile, result.cost)}` : '';
	}

	/** @param {FlameNode} node */
	describe(node) {
		this.opener.disabled = this.flame.cursor.id < 0;
		fill(this.detail, element('code', {}, node.name), element('span', {}, costText(this.profile, node.cost)));
	}
}
