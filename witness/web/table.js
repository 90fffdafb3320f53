/** @import { Profile } from './profile.js' */
import { element, fill } from './dom.js';
import { formatChange, formatShare, formatValue } from './format.js';

const FIRST_ROWS = 30;
const ROWS_PER_STEP = 200;
const PARTS = /** @type {const} */ ([
	['self', 'Self', 'In the function itself'],
	['total', 'Total', 'In the function and all that it calls'],
	['yours', 'Your code', 'In one of your own functions and the libraries that it calls'],
]);

/**
 * @typedef {object} TableColumn
 * @property {string} heading
 * @property {string} [meaning]
 * @property {(row: FunctionRow) => number | string} key
 * @property {(row: FunctionRow) => string} text
 * @property {boolean} [isSigned]
 * @property {boolean} [isOwnOnly] other rows are blank, and go last
 */

/** @param {Profile} profile @param {typeof PARTS[number]} kind @returns {TableColumn[]} */
function columnsFor(profile, [part, title, meaning]) {
	/** @type {(heading: string, key: (row: FunctionRow) => number, format: (value: number) => string) => TableColumn} */
	const column = (heading, key, format) => ({
		heading,
		meaning,
		key,
		text: row => format(key(row)),
		isOwnOnly: part === 'yours',
	});
	/** @param {string} heading @param {Side} side */
	const share = (heading, side) => column(heading, row => profile.share(row[part], side), formatShare);

	if (!profile.isComparison) {
		const amount = column(
			title,
			row => row[part].head,
			value => formatValue(value, profile.units.head),
		);

		return part === 'yours' ? [share(title, 'head')] : [amount, share(`${title} %`, 'head')];
	}

	const change = { ...column(`${title} change`, row => profile.change(row[part]), formatChange), isSigned: true };

	return part === 'yours' ? [change] : [share(`${title} before`, 'base'), share(`${title} after`, 'head'), change];
}

/** @param {TableColumn} column @param {FunctionRow} row */
function numberCell(column, row) {
	const text = column.isOwnOnly && !row.isOwn ? '' : column.text(row);

	return element('td', { class: column.isSigned && { '+': 'regressed', '−': 'improved' }[text[0]] }, text);
}

/** Every function of a profile, sortable by any column. */
export class FunctionTable {
	/** @param {Profile} profile @param {(name: string) => void} onPick */
	constructor(profile, onPick) {
		const parts = profile.hasOwnCode ? PARTS : PARTS.slice(0, 2);

		this.onPick = onPick;
		this.rows = profile.functions().sort((a, b) => b.total.head - a.total.head);
		this.numberColumns = parts.flatMap(part => columnsFor(profile, part));
		/** @type {TableColumn[]} */
		this.columns = [{ heading: 'Function', key: row => row.name, text: row => row.name }, ...this.numberColumns];
		this.headings = this.columns.map(column =>
			element(
				'th',
				{ scope: 'col', title: column.meaning },
				element('button', { click: () => this.sortBy(column).show(FIRST_ROWS) }, column.heading),
			),
		);
		this.body = element('tbody');
		this.more = element('button', { click: () => this.show(this.body.children.length + ROWS_PER_STEP) });
		this.element = element(
			'div',
			{ class: 'functions' },
			element('table', {}, element('thead', {}, element('tr', {}, ...this.headings)), this.body),
			this.more,
		);
		/** @type {(row: FunctionRow) => boolean} */
		this.keeps = () => true;
		this.isAscending = false;
		/** @type {TableColumn | null} */
		this.sorted = null;
		this.sortBy(
			this.numberColumns.findLast(column => column.isSigned && column.heading !== 'Total change') ??
				this.numberColumns[0],
		);
	}

	/** @param {(row: FunctionRow) => boolean} keeps */
	filter(keeps) {
		this.keeps = keeps;
		this.show(FIRST_ROWS);
	}

	/** @param {TableColumn} column */
	sortBy(column) {
		const { key } = column;

		this.isAscending = column === this.sorted ? !this.isAscending : column === this.columns[0];
		this.sorted = column;
		this.rows.sort((a, b) => (Number(key(a) > key(b)) - Number(key(a) < key(b))) * (this.isAscending ? 1 : -1));
		if (column.isOwnOnly) this.rows.sort((a, b) => Number(b.isOwn) - Number(a.isOwn));
		this.columns.forEach((each, i) =>
			this.headings[i].setAttribute(
				'aria-sort',
				each !== column ? 'none' : this.isAscending ? 'ascending' : 'descending',
			),
		);
		return this;
	}

	/** @param {number} limit */
	show(limit) {
		const rows = this.rows.filter(this.keeps);

		fill(
			this.body,
			...rows
				.slice(0, limit)
				.map(row =>
					element(
						'tr',
						{},
						element(
							'td',
							{ class: row.isOwn && 'own' },
							element('button', { click: () => this.onPick(row.name) }, row.name),
						),
						...this.numberColumns.map(column => numberCell(column, row)),
					),
				),
		);
		this.more.hidden = rows.length <= limit;
		this.more.textContent = `Show more (${formatValue(rows.length - limit)} left)`;
	}
}
