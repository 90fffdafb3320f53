// A flame graph and its table, with a panel for the function that is picked.
import { element, fill } from '../dom.js';
import { costText, Explorer } from '../explorer.js';
import { formatShare } from '../format.js';
import { Profile } from '../profile.js';
import { alertForm } from './alerts.js';
import { evidenceOf, findingsOn, sharesOf } from './evidence.js';
import { sourceUrl } from './links.js';
import { copyButton, hint, later, meter, outsideLink, section } from './parts.js';
import { remember } from './place.js';
import { chooseStep, loadSteps, Timeline } from './timeline.js';

const NEIGHBOURS = 8;

/** A level, such as live memory, is drawn as the mean of its uploads. @param {Graph} graph @param {ProfileType} type */
export function profileOf({ axes: [axis], about }, type) {
	return new Profile(
		axis,
		0,
		type.is_level ? { head: about.head.uploads, base: about.base.uploads || 1 } : undefined,
	);
}

/** @param {URLSearchParams} params @returns {ExplorerState} */
function readState(params) {
	return {
		search: params.get('search') ?? '',
		inverted: params.has('invert'),
		ownOnly: params.has('own'),
		side: params.get('widths') === 'before' ? 'base' : 'head',
		zoom: params.getAll('zoom'),
	};
}

/** @param {ExplorerState} state */
function writeState({ search, inverted, ownOnly, side, zoom }) {
	remember({
		search,
		zoom,
		invert: inverted ? 1 : null,
		own: ownOnly ? 1 : null,
		widths: side === 'base' ? 'before' : null,
	});
}

/** @param {View} view @param {Samples} samples @param {string} name */
async function shareOverTime(view, samples, name) {
	const step = await chooseStep(view, samples);
	const [wholes, parts] = await Promise.all([loadSteps(view, samples, step), loadSteps(view, samples, step, name)]);
	const values = new Map(
		[...wholes]
			.filter(([, { sum }]) => sum > 0)
			.map(([index, { sum }]) => [index, (parts.get(index)?.sum ?? 0) / sum]),
	);

	if (!values.size) return hint('The service has no continuous profiles from this time.');
	return new Timeline({ samples, step, values, format: share => formatShare(share, 1) }).element;
}

export class Analysis {
	/** @param {View} view @param {Profile} profile @param {Subject} subject */
	constructor(view, profile, subject) {
		this.view = view;
		this.profile = profile;
		this.subject = subject;
		/** @type {Element | null} */
		this.opener = null;
		this.explorer = new Explorer(profile, {
			state: readState(view.params),
			onChange: writeState,
			onOpen: name => this.open(name),
		});
		this.panel = element('aside', {
			class: 'panel',
			hidden: true,
			tabindex: -1,
			'aria-label': 'Function',
			keydown: event => event.key === 'Escape' && this.close(),
		});
		this.element = element('div', {}, this.explorer.element, this.panel);
		if (view.params.has('fn')) this.open(view.params.get('fn') ?? '');
	}

	/** @param {string} name */
	open(name) {
		const row = this.profile.find(name);

		if (!this.panel.contains(document.activeElement)) this.opener = document.activeElement;
		fill(
			this.panel,
			element(
				'header',
				{},
				element('h2', {}, element('code', {}, name)),
				element('button', { name: 'close', click: () => this.close() }, 'Close'),
			),
			...findingsOn(this.subject, name).map(({ summary }) => element('p', { class: 'finding' }, summary)),
			...(row ? this.describe(row) : [hint('No function of this name is in the graph.')]),
		);
		this.panel.hidden = false;
		this.panel.focus();
		this.panel.scrollTop = 0;
		remember({ fn: name });
	}

	close() {
		this.panel.hidden = true;
		remember({ fn: null });
		if (this.opener instanceof HTMLElement) this.opener.focus();
	}

	/** @param {string} name */
	highlight(name) {
		// In a narrow window the panel covers the graph.
		if (this.panel.offsetWidth > innerWidth / 2) this.close();
		this.explorer.find(name);
	}

	/** @param {FunctionRow} row @returns {Child[]} */
	describe(row) {
		const { view, profile, subject } = this,
			{ history } = subject,
			source = profile.source(row.id);
		const place = source.file + (source.line ? `:${source.line}` : '');
		const url = row.isOwn && source.file ? sourceUrl(view, subject, source) : undefined;

		return [
			hint(
				profile.hasOwnCode && (row.isOwn ? 'Your code' : 'Library or kernel code'),
				profile.hasOwnCode && source.file && ' · ',
				source.file && (outsideLink(url, place) ?? place),
			),
			element(
				'div',
				{ class: 'actions' },
				element('button', { click: () => this.highlight(row.name) }, 'Highlight in the graph'),
				copyButton('Copy as Markdown', () => evidenceOf(view, subject, profile, row)),
			),
			section(
				`Share of ${subject.noun}`,
				element(
					'dl',
					{},
					...sharesOf(row).flatMap(([title, cost]) => [
						element('dt', {}, title),
						element('dd', {}, costText(profile, cost)),
					]),
				),
			),
			section(
				'Total share over time',
				history
					? later(shareOverTime(view, history, source.spelling))
					: hint('This needs continuous profiles of the service.'),
			),
			this.neighbours('Called by', profile.callers(row.id), row),
			this.neighbours('Calls', profile.callees(row.id), row),
			history && section('Alert', alertForm(view, history, source.spelling, profile.share(row.total))),
		];
	}

	/** @param {string} title @param {Neighbour[]} neighbours @param {FunctionRow} row */
	neighbours(title, neighbours, row) {
		const { profile } = this,
			rest = neighbours.length - NEIGHBOURS;
		/** @param {Cost} cost */
		const shares = cost =>
			(profile.isComparison ? `${formatShare(profile.share(cost, 'base'), 1)} → ` : '') +
			formatShare(profile.share(cost), 1);

		return (
			neighbours.length > 0 &&
			section(
				title,
				element(
					'ul',
					{ class: 'ranking' },
					...neighbours
						.slice(0, NEIGHBOURS)
						.map(({ name, cost }) =>
							element(
								'li',
								{},
								element('button', { class: 'name', click: () => this.open(name) }, name),
								element('span', {}, shares(cost)),
								meter(cost.head / (row.total.head || 1)),
							),
						),
				),
				rest > 0 && hint(`And ${rest} more.`),
			)
		);
	}
}
