import { element } from '../dom.js';
import { formatCount, formatValue } from '../format.js';
import { get } from './api.js';
import { Analysis, profileOf } from './panel.js';
import { answer, hint, later, link, meter, section } from './parts.js';
import { go, nearby, placeOf } from './place.js';
import {
	loadScope,
	loadServices,
	loadVersions,
	noProfilesYet,
	nothingInRange,
	rangeParams,
	scopeBar,
} from './scope.js';
import { chooseStep, loadSteps, Timeline } from './timeline.js';
import { nounOf, rateText, spanText, summarize, utcText } from './words.js';

/** @typedef {import('./scope.js').Scope} Scope */

const SERVICES_SHOWN = 20;

/** @param {View} view @param {Scope} scope @param {Samples} samples @param {Spell[]} versions */
async function timelineOf(view, { service, type, filters }, samples, versions) {
	const step = await chooseStep(view, samples),
		steps = [...(await loadSteps(view, samples, step))];

	return new Timeline({
		samples,
		step,
		values: new Map(
			steps.map(([index, { sum, uploads }]) => [index, sum / (type.is_level ? uploads : step / 1000)]),
		),
		format: value => rateText(value, type),
		marks: versions.slice(1).map(({ value, first_ms: time }) => ({
			time,
			label: value,
			href: placeOf('compare', { service, type: type.id, where: filters, with: 'deploy', deploy: time }),
		})),
		onSelect: (start, end) => go(nearby(rangeParams(start, end))),
	}).element;
}

/** @param {View} view @param {Scope} scope */
async function servicesByCost(view, { samples, type, service }) {
	const costs = (await loadServices(view, samples))
		.map(({ value, points: [[, sum, uploads]] }) => ({ name: value, cost: type.is_level ? sum / uploads : sum }))
		.sort((a, b) => b.cost - a.cost);

	return element(
		'div',
		{},
		element(
			'ul',
			{ class: 'ranking services' },
			...costs
				.slice(0, SERVICES_SHOWN)
				.map(({ name, cost }) =>
					element(
						'li',
						{ 'aria-current': name === service && 'true' },
						link(nearby({ service: name, where: null }), name),
						element('span', {}, formatValue(cost, type.unit)),
						meter(cost / (costs[0].cost || 1)),
					),
				),
		),
		costs.length > SERVICES_SHOWN && hint(`And ${costs.length - SERVICES_SHOWN} more, which cost less.`),
	);
}

/** @param {View} view */
export async function exploreView(view) {
	const scope = await loadScope(view);

	if (!scope) return [noProfilesYet(view)];

	const { service, type, samples } = scope,
		noun = nounOf(type.sample),
		bar = scopeBar(view, scope);
	const services = section(`Services by ${noun}`, later(servicesByCost(view, scope)));
	/** @type {[Graph, Spell[]]} */
	const [graph, versions] = await Promise.all([get(view, 'page/graph', samples), loadVersions(view, samples)]);

	if (!graph.axes.length) return [bar, await nothingInRange(view, scope), services];

	const { uploads, first_ms: first, last_ms: last } = graph.about.head,
		profile = profileOf(graph, type);
	// Until a time is chosen, a young or short-lived service fills the timeline.
	const lifetime = { start: first, end: Math.min(samples.end, last + Math.floor((last - first) / 4)) };
	const history = ['last', 'from'].some(name => view.params.has(name)) ? samples : { ...samples, ...lifetime };
	const analysis = new Analysis(view, profile, {
		service,
		noun,
		history,
		version: versions.at(-1)?.value ?? '',
		about: `${samples.selector}, ${utcText(first)} to ${utcText(last)}`,
	});
	const { headline, more } = summarize(profile, noun, name => analysis.open(name));
	const amount = `${formatValue(profile.whole.head, type.unit)} ${type.is_level ? 'on average' : 'in all'}`;

	return [
		bar,
		answer(
			headline,
			more,
			hint(`${service}, ${spanText(first, last)}: ${amount}, from ${formatCount(uploads, 'upload')}.`),
		),
		later(timelineOf(view, scope, history, versions)),
		analysis.element,
		services,
	];
}
