/** @import { Profile } from '../profile.js' */
import { costText } from '../explorer.js';
import { certaintyNotes } from '../verdict.js';
import { sourceUrl } from './links.js';
import { lastingUrl } from './place.js';

const NEIGHBOURS = 5;

/** @param {string} text */
function escaped(text) {
	return text.replace(/[\\`*_[\]<>&|~!@#]/g, '\\$&');
}

/** The fence is longer than any run of backticks in the text. @param {string} text */
function code(text) {
	const fence = '`'.repeat(Math.max(0, ...(text.match(/`+/g) ?? []).map(run => run.length)) + 1);

	return fence.length > 1 ? `${fence} ${text} ${fence}` : fence + text + fence;
}

/** @param {FunctionRow} row @returns {[string, Cost][]} */
export function sharesOf(row) {
	return row.isOwn
		? [
				['Self', row.self],
				['Total', row.total],
				['Your code', row.yours],
			]
		: [
				['Self', row.self],
				['Total', row.total],
			];
}

/** The findings that name a function. @param {Subject} subject @param {string} name */
export function findingsOn({ diff }, name) {
	return (diff?.findings ?? []).filter(finding => [finding.function, finding.via].includes(name));
}

/**
 * What is known of a function, as Markdown for a ticket.
 * @param {View} view @param {Subject} subject @param {Profile} profile @param {FunctionRow} row
 */
export function evidenceOf(view, subject, profile, row) {
	const source = profile.source(row.id),
		url = row.isOwn && sourceUrl(view, subject, source);
	const place = code(source.file + (source.line ? `:${source.line}` : '')),
		findings = findingsOn(subject, row.name);
	/** @param {string} title @param {Neighbour[]} neighbours */
	const list = (title, neighbours) =>
		neighbours.length &&
		`${title}:\n\n` +
			neighbours
				.slice(0, NEIGHBOURS)
				.map(({ name, cost }) => `- ${code(name)}: ${costText(profile, cost)}`)
				.join('\n');

	return [
		`### ${code(row.name)} in ${escaped(subject.service)}`,
		escaped(`Share of ${subject.noun}, ${subject.about}.`),
		...findings.map(({ summary }) => `**${escaped(summary)}**`),
		findings.length && subject.diff && escaped(certaintyNotes(subject.diff).join(' ')),
		sharesOf(row)
			.map(([title, cost]) => `- ${title}: ${costText(profile, cost)}`)
			.join('\n'),
		source.file && `Source: ${url ? `[${place}](<${url}>)` : place}`,
		list('Called by', profile.callers(row.id)),
		list('Calls', profile.callees(row.id)),
		`[Open in Witness](<${lastingUrl(view)}>)\n`,
	]
		.filter(Boolean)
		.join('\n\n');
}
