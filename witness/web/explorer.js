import { chooser, element } from './dom.js';
import { FlameGraph } from './flame.js';
import { formatChange, formatShare, formatValue } from './format.js';
import { FunctionTable } from './table.js';

const SIDES = ['head', 'base'];

// A flame graph and a function table of one Profile, with their controls. Put `element` anywhere in a page.
export class Explorer {
	// `extraControls` are elements that go first in the toolbar.
	constructor(...extraControls) {
		this.view = { inverted: false, side: 'head' };
		this.flame = new FlameGraph(node => this.describe(node));
		this.table = new FunctionTable(name => this.find(name));
		this.query = element('input', {
			type: 'search', placeholder: 'Search functions', 'aria-label': 'Search functions',
			input: () => this.applySearch(),
		});
		this.sideChooser = chooser('Widths', ['after', 'before'], 0, index => this.setView({ side: SIDES[index] }));
		this.found = element('output', { class: 'found' });
		this.detail = element('output', { class: 'detail' });
		this.legend = element('p', { class: 'hint' },
			element('span', { class: 'regressed' }, 'Red'), ' grew and ', element('span', { class: 'improved' }, 'blue'),
			' shrank, in percentage points of the whole. Colours and the table include noise; only findings are tested.');
		this.element = element('section', { class: 'explorer' },
			this.toolbar(extraControls), this.found, this.detail, this.flame.element, this.legend, this.table.element);
	}

	toolbar(extraControls) {
		const invert = event => this.setView({ inverted: event.target.checked });

		return element('div', { class: 'toolbar' }, ...extraControls, this.query, this.sideChooser,
			element('label', {}, element('input', { type: 'checkbox', name: 'invert', change: invert }), 'Invert'),
			element('button', { name: 'reset', click: () => this.flame.zoom(this.flame.root) }, 'Reset zoom'));
	}

	show(profile) {
		this.profile = profile;
		this.sideChooser.hidden = this.legend.hidden = !profile.base;
		this.setView({});
		this.table.show(profile);
		this.applySearch();
	}

	setView(changes) {
		Object.assign(this.view, changes);
		this.flame.show(this.profile, this.profile.base ? this.view : { ...this.view, side: 'head' });
	}

	// Highlights one function.
	find(name) {
		this.query.value = `"${name}"`;
		this.applySearch();
		this.element.scrollIntoView({ block: 'nearest' });
		this.query.focus();
	}

	applySearch() {
		const query = this.query.value.trim(), result = query ? this.profile.search(query) : null;

		this.flame.highlight(result && result.flags);
		this.table.filter(result && result.flags);
		this.found.textContent = result ? `Matched: ${this.costText(result.cost)}` : '';
	}

	costText(cost) {
		const { profile } = this;
		const on = side => `${formatShare(profile.share(cost, side))} (${formatValue(cost[side], profile[side].unit)})`;

		if (!profile.rows.length)
			return 'none seen';
		return profile.base ? `${on('base')} → ${on('head')}, ${formatChange(profile.change(cost))} points` : on('head');
	}

	describe(node) {
		this.detail.replaceChildren(element('code', {}, node.name), element('span', {}, this.costText(node.cost)));
	}
}
