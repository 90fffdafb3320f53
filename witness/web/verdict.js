import { element } from './dom.js';
import { formatChange } from './format.js';

function findingItem(finding, onPick) {
	const place = finding.file ? finding.file + (finding.line ? `:${finding.line}` : '') : '';
	const interval = finding.interval && `${finding.interval.map(formatChange).join(' to ')} points`;
	const facts = [finding.axis, interval, finding.confirmed ? 'confirmed' : 'unconfirmed', place];
	const link = name => element('button', { click: () => onPick(finding, name) }, name);

	return element('li', {},
		element('span', { class: finding.direction }, `${finding.direction}: `),
		link(finding.function), ...(finding.via ? [' via ', link(finding.via)] : []),
		element('p', {}, finding.summary),
		element('p', { class: 'hint' }, facts.filter(Boolean).join(' · ')));
}

export function noteList(notes) {
	return element('ul', { class: 'notes' }, ...notes.map(note => element('li', {}, note)));
}

// The JSON of `witness diff` for people. `onPick` is given the finding and the function that was clicked.
export function verdictSection({ verdict, headline, findings = [], notes = [], skipped = [] }, onPick) {
	return element('section', { class: 'verdict' },
		element('h1', {}, element('span', { class: `badge ${verdict}` }, verdict), ' ', headline),
		element('ol', { class: 'findings' }, ...findings.map(finding => findingItem(finding, onPick))),
		noteList([...notes, ...skipped.map(({ axis, reason }) => `Skipped ${axis}: ${reason}`)]));
}
