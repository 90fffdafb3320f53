import { element } from './dom.js';
import { formatChange, formatValue } from './format.js';

/** @typedef {(finding: Finding, name: string) => void} OnPick */

/** @type {Record<string, string>} */
const VERDICT_SIGNS = { regressed: '▲', improved: '▼', unchanged: '=', inconclusive: '?' };

/** A verdict as a word with a sign, so that its colour is never needed. @param {string} verdict */
export function verdictBadge(verdict) {
	return element('span', { class: `badge ${verdict}` }, `${VERDICT_SIGNS[verdict] ?? ''} ${verdict}`);
}

/** @param {Finding} finding @param {string} headline @param {OnPick} onPick */
function findingItem(finding, headline, onPick) {
	const place = finding.file ? finding.file + (finding.line ? `:${finding.line}` : '') : '';
	const interval = finding.interval && `a change of ${finding.interval.map(formatChange).join(' to ')} points`;
	const facts = [finding.axis, interval, finding.confirmed ? 'confirmed' : 'unconfirmed', place];
	/** @param {string} name */
	const link = name => element('button', { click: () => onPick(finding, name) }, name);

	return element(
		'li',
		{},
		verdictBadge(finding.direction),
		' ',
		link(finding.function),
		...(finding.via ? [' via ', link(finding.via)] : []),
		!headline.includes(finding.summary) && element('p', {}, finding.summary),
		...(finding.evidence ?? []).map(({ axis, summary }) =>
			element('p', { class: 'hint' }, `Also on ${axis}: ${summary}`),
		),
		element('p', { class: 'hint' }, facts.filter(Boolean).join(' · ')),
	);
}

/** @param {string[]} notes */
export function noteList(notes) {
	return element('ul', { class: 'notes' }, ...notes.map(note => element('li', {}, note)));
}

/** @param {Diff} diff */
function confirmationNotes({ findings }) {
	const confirmed = findings.filter(finding => finding.confirmed).length;

	if (!findings.length) return [];
	if (!confirmed) return ['Not confirmed: only one run has shown it so far.'];
	return [
		confirmed === findings.length
			? 'Confirmed: at least two runs each show it.'
			: `Partly confirmed: two runs each show ${confirmed} of the ${findings.length} findings.`,
	];
}

/** @param {Measure} measure */
function noiseNote({ label, base, head, detectable }) {
	return (
		`Noise floor: a small function shows from ${(100 * detectable).toFixed(1)} points of ${label}, ` +
		`with ${formatValue(Math.round(base.samples))} samples before and ${formatValue(Math.round(head.samples))} after.`
	);
}

/** @param {Measure[]} measures */
function amountNotes(measures) {
	const axes = new Set(measures.map(({ axis }) => axis));

	return axes.size ? [`Compared amounts per ${measures[0].per}: ${[...axes].join(', ')}.`] : [];
}

/** How far a verdict can be trusted, as sentences. @param {Diff} diff */
export function certaintyNotes(diff) {
	return [...confirmationNotes(diff), ...(diff.compared ?? []).filter(({ per }) => !per).map(noiseNote)];
}

/**
 * The JSON of `witness diff` for people.
 * @param {Diff} diff
 * @param {OnPick} onPick is given the finding and the function that was clicked
 * @param {Child[]} extras go between the headline and the findings
 */
export function verdictSection(diff, onPick, ...extras) {
	const { verdict, headline, findings, skipped, withdrawn = [], compared = [], notes = [] } = diff;

	return element(
		'section',
		{ class: `verdict answer ${verdict}` },
		element('h1', { class: verdict }, headline),
		...certaintyNotes(diff).map(note => element('p', {}, note)),
		...extras,
		element('ol', { class: 'findings' }, ...findings.map(finding => findingItem(finding, headline, onPick))),
		noteList([
			...withdrawn.map(({ summary }) => `Withdrawn, as another run does not show it: ${summary}`),
			...skipped
				.filter(({ reason }) => !headline.includes(reason))
				.map(({ axis, reason }) => `Skipped ${axis}: ${reason}.`),
			...notes,
			...amountNotes(compared.filter(({ per }) => per)),
		]),
	);
}
