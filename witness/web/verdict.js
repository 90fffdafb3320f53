import { element } from './dom.js';
import { formatChange, formatValue } from './format.js';

function findingItem(finding, onPick) {
	const place = finding.file ? finding.file + (finding.line ? `:${finding.line}` : '') : '';
	const interval = finding.interval && `a change of ${finding.interval.map(formatChange).join(' to ')} points`;
	const facts = [finding.axis, interval, finding.confirmed ? 'confirmed' : 'unconfirmed', place];
	const link = name => element('button', { click: () => onPick(finding, name) }, name);

	return element('li', {},
		element('span', { class: finding.direction }, `${finding.direction}: `),
		link(finding.function), ...(finding.via ? [' via ', link(finding.via)] : []),
		element('p', {}, finding.summary),
		...(finding.evidence ?? []).map(({ axis, summary }) =>
			element('p', { class: 'hint' }, `Also on ${axis}: ${summary}`)),
		element('p', { class: 'hint' }, facts.filter(Boolean).join(' · ')));
}

export function noteList(notes) {
	return element('ul', { class: 'notes' }, ...notes.map(note => element('li', {}, note)));
}

function comparedNote({ label, base, head, detectable }) {
	return `Compared ${label}: ${formatValue(base.samples)} samples before and ${formatValue(head.samples)} after. ` +
		`A small function shows from ${(100 * detectable).toFixed(1)} points.`;
}

function amountNotes(measures) {
	const axes = new Set(measures.map(({ axis }) => axis));

	return axes.size ? [`Compared amounts per ${measures[0].per}: ${[...axes].join(', ')}.`] : [];
}

// The JSON of `witness diff` for people. `onPick` is given the finding and the function that was clicked.
export function verdictSection(diff, onPick) {
	const { verdict, headline, findings, skipped, withdrawn = [], compared = [], notes = [] } = diff;

	return element('section', { class: 'verdict' },
		element('h1', { class: verdict }, headline),
		element('ol', { class: 'findings' }, ...findings.map(finding => findingItem(finding, onPick))),
		noteList([
			...withdrawn.map(({ summary }) => `Withdrawn, as another capture does not show it: ${summary}`),
			...skipped.map(({ axis, reason }) => `Skipped ${axis}: ${reason}.`),
			...notes,
			...compared.filter(({ per }) => !per).map(comparedNote),
			...amountNotes(compared.filter(({ per }) => per)),
		]));
}
