import { element } from './dom.js';
import { formatChange, formatShare, formatValue } from './format.js';

const ROWS_PER_STEP = 100;

function columnsFor(profile, part, title) {
	const share = (heading, side) =>
		({ heading, key: row => profile.share(row[part], side), format: formatShare });

	if (!profile.base) {
		const format = value => formatValue(value, profile.head.unit);

		return [{ heading: title, key: row => row[part].head, format }, share(`${title} %`, 'head')];
	}
	return [
		share(`${title} before`, 'base'),
		share(`${title} after`, 'head'),
		{ heading: `${title} change`, key: row => profile.change(row[part]), format: formatChange, signed: true },
	];
}

function numberCell({ key, format, signed }, row) {
	const text = format(key(row)), tone = { '+': 'regressed', '−': 'improved' }[text[0]];

	return element('td', signed && tone ? { class: tone } : {}, text);
}

// Every function of a profile, sortable by any column.
export class FunctionTable {
	// `onPick` is given the name that was clicked.
	constructor(onPick) {
		this.onPick = onPick;
		this.head = element('tr');
		this.body = element('tbody');
		this.more = element('button', { click: () => this.fill(this.body.children.length + ROWS_PER_STEP) });
		this.element = element('div', { class: 'functions' },
			element('table', {}, element('thead', {}, this.head), this.body), this.more);
		this.matches = null;
	}

	show(profile) {
		const byName = { heading: 'Function', key: row => row.name, ascendingFirst: true };

		this.rows = profile.functions().sort((a, b) => b.total.head - a.total.head);
		this.numberColumns = [...columnsFor(profile, 'self', 'Self'), ...columnsFor(profile, 'total', 'Total')];
		this.columns = [byName, ...this.numberColumns];
		this.head.replaceChildren(...this.columns.map(column => element('th', { scope: 'col' },
			element('button', { click: () => this.sortBy(column) }, column.heading))));
		this.sortBy(this.numberColumns.find(column => column.signed) || this.numberColumns[0]);
	}

	// `matches` has a flag for each name, or is null.
	filter(matches) {
		this.matches = matches;
		this.fill(ROWS_PER_STEP);
	}

	sortBy(column) {
		const { key } = column;

		this.ascending = column === this.sorted ? !this.ascending : Boolean(column.ascendingFirst);
		this.sorted = column;
		this.rows.sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (this.ascending ? 1 : -1));
		this.columns.forEach((each, i) => this.head.children[i].setAttribute('aria-sort',
			each !== column ? 'none' : this.ascending ? 'ascending' : 'descending'));
		this.fill(ROWS_PER_STEP);
	}

	fill(limit) {
		const rows = this.matches ? this.rows.filter(row => this.matches[row.id]) : this.rows;

		this.body.replaceChildren(...rows.slice(0, limit).map(row => element('tr', {},
			element('td', {}, element('button', { click: () => this.onPick(row.name) }, row.name)),
			...this.numberColumns.map(column => numberCell(column, row)))));
		this.more.hidden = rows.length <= limit;
		this.more.textContent = `Show more (${formatValue(rows.length - limit)} left)`;
	}
}
