import { element } from '../dom.js';
import { formatCount } from '../format.js';
import { verdictSection } from '../verdict.js';
import { get } from './api.js';
import { Analysis, profileOf } from './panel.js';
import { choice, emptyState, hint, link, plain } from './parts.js';
import { go, nearby, placeOf } from './place.js';
import { loadScope, loadVersions, noProfilesYet, rangeParams, scopeBar, selectorOf } from './scope.js';
import { DAY_MS, HOUR_MS, nounOf, spanText, timeText, utcText } from './words.js';

/** @typedef {import('./scope.js').Scope} Scope */
/** @typedef {{label: string, samples: Query}} Half */
/** @typedef {Record<Side, Half> & {controls?: Child[], version?: string}} Plan */

/** @type {[string, string][]} */
const WAYS = [
	['previous', 'The previous period'],
	['yesterday', 'The same time yesterday'],
	['week', 'The same time last week'],
	['deploy', 'Before and after a deploy'],
	['versions', 'Two versions'],
];

/** The same time on the clock, even across a change to summer time. @param {number} ms @param {number} days */
function daysBefore(ms, days) {
	const time = new Date(ms);

	return time.setDate(time.getDate() - days);
}

/** @param {Scope} scope @param {string} way @returns {Plan} */
function planByTime({ samples }, way) {
	const { start, end } = samples,
		days = way === 'week' ? 7 : 1;
	const [from, until] =
		way === 'previous' ? [2 * start - end - 1, start - 1] : [start, end].map(ms => daysBefore(ms, days));
	// No upload may be on both sides, and an end of 0 would be no end.
	const base = { ...samples, start: Math.max(from, 0), end: Math.max(Math.min(until, start - 1), 1) };

	return {
		base: { label: spanText(base.start, base.end), samples: base },
		head: { label: spanText(start, end), samples },
	};
}

/** @param {Scope} scope @param {string} version @param {number} start @param {number} end @returns {Half} */
function versionHalf({ service, filters }, version, start, end) {
	return {
		label: version,
		samples: { selector: selectorOf(service, [...filters, `version=${version}`]), start, end },
	};
}

/** @param {View} view @param {Scope} scope @param {Spell[]} spells @returns {Plan} */
function planByDeploy(view, scope, spells) {
	const wanted = Number(view.params.get('deploy')) || Date.now();
	const after = spells
		.slice(1)
		.reduce((a, b) => (Math.abs(b.first_ms - wanted) <= Math.abs(a.first_ms - wanted) ? b : a));
	const before =
		spells.findLast(({ value, first_ms: first }) => first <= after.first_ms && value !== after.value) ?? spells[0];
	const lastBefore = Math.min(before.last_ms, after.first_ms);

	view.pinned = { type: scope.type.id, with: 'deploy', deploy: after.first_ms };
	return {
		version: after.value,
		base: versionHalf(scope, before.value, Math.max(lastBefore - HOUR_MS, before.first_ms), lastBefore),
		head: versionHalf(scope, after.value, after.first_ms, Math.min(after.first_ms + HOUR_MS, after.last_ms)),
		controls: [
			choice(
				'Deploy',
				'deploy',
				spells
					.slice(1)
					.reverse()
					.map(({ value, first_ms: time }) => [String(time), `${value} at ${timeText(time)}`]),
				String(after.first_ms),
				deploy => go(nearby({ deploy })),
			),
		],
	};
}

/** @param {View} view @param {Scope} scope @param {Spell[]} spells @returns {Plan} */
function planByVersions(view, scope, spells) {
	const names = [...new Set(spells.map(({ value }) => value).reverse())];
	const version = view.params.get('version') ?? names[0];
	const others = names.filter(name => name !== version);
	const base =
		others.find(name => name === view.params.get('base')) ?? names[names.indexOf(version) + 1] ?? others[0];
	/** @param {string} name */
	const lastDay = name => {
		const end = spells.findLast(({ value }) => value === name)?.last_ms ?? Date.now();

		return versionHalf(scope, name, Math.max(end - DAY_MS, 0), end);
	};

	view.pinned = { type: scope.type.id, base, version };
	return {
		version,
		base: lastDay(base),
		head: lastDay(version),
		controls: [
			choice('Before', 'base', plain(others), base, name => go(nearby({ base: name }))),
			choice('After', 'version', plain(names), version, name => go(nearby({ version: name }))),
		],
	};
}

/** @param {string} title @param {Half} half @param {Extent} extent */
function describeHalf(title, { label }, { uploads, first_ms: first, last_ms: last, runs }) {
	const slices = runs > 1 ? `, cut into ${runs} runs` : '';

	return hint(
		element('strong', {}, `${title}: ${label}`),
		` · ${formatCount(uploads, 'upload')}, ${spanText(first, last)}${slices}`,
	);
}

/** @param {Episode} episode @param {string} service @param {ProfileType} type @param {Extent} head */
function episodeWarning({ summary, first_ms: first, last_ms: last }, service, type, head) {
	const place = placeOf('explore', { service, type: type.id, ...rangeParams(head.first_ms, head.last_ms) });

	return element(
		'section',
		{ class: 'answer regressed episode' },
		element('h2', {}, `From ${spanText(first, last)}, ${summary}`),
		hint(
			'The rest of the time does not confirm it, so it is not in the verdict below. ',
			link(place, 'See the timeline'),
			'.',
		),
	);
}

/**
 * The verdict on two sets of samples, and their differential graph.
 * @param {View} view @param {ProfileType} type @param {string} service @param {Plan} plan @param {Samples} [history]
 */
export async function comparison(view, type, service, plan, history) {
	const baseQuery = Object.fromEntries(
		Object.entries(plan.base.samples).map(([name, value]) => [`base_${name}`, value]),
	);
	/** @type {Graph} */
	const graph = await get(view, 'page/comparison', { ...plan.head.samples, ...baseQuery, type: type.id });
	const { base, head, diff, episode } = graph.about,
		noun = nounOf(type.sample);

	if (!diff)
		return [
			emptyState(
				`There is no ${noun} from ${plan[head.runs ? 'base' : 'head'].label}`,
				'A comparison needs samples on both sides. Choose another time, or something else to compare with.',
			),
		];

	const about = /** @type {const} */ (['base', 'head'])
		.map(side => `${plan[side].samples.selector ?? plan[side].label} from ${utcText(graph.about[side].first_ms)}`)
		.join(' against ');
	const analysis =
		graph.axes[0] &&
		new Analysis(view, profileOf(graph, type), {
			service,
			noun,
			diff,
			about,
			version: plan.version ?? '',
			history: history && {
				...history,
				start: Math.min(base.first_ms, head.first_ms),
				end: Math.max(base.last_ms, head.last_ms),
			},
		});

	return [
		episode && episodeWarning(episode, service, type, head),
		verdictSection(
			diff,
			(_, name) => analysis?.open(name),
			element(
				'div',
				{ class: 'halves' },
				describeHalf('Before', plan.base, base),
				describeHalf('After', plan.head, head),
			),
		),
		analysis?.element,
	];
}

/** @param {View} view */
export async function compareView(view) {
	const loaded = await loadScope(view);

	if (!loaded) return [noProfilesYet(view)];

	const { service, type, samples } = loaded,
		filters = loaded.filters.filter(filter => !filter.startsWith('version='));
	const unversioned = { ...loaded, filters, labels: loaded.labels.filter(name => name !== 'version') };
	const asked = WAYS.find(([name]) => name === view.params.get('with'))?.[0];
	const mayUseVersions = asked ? ['deploy', 'versions'].includes(asked) : !view.params.has('from');
	const spells = mayUseVersions
		? await loadVersions(view, { type: type.id, selector: selectorOf(service, filters) })
		: [];
	const way = asked ?? (spells.length > 1 ? 'deploy' : 'previous'),
		byVersion = ['deploy', 'versions'].includes(way);
	const wayChoice = choice('Compare', 'with', WAYS, way, name => go(nearby({ with: name })));
	const scope = byVersion ? unversioned : loaded;

	if (byVersion && spells.length < 2)
		return [
			scopeBar(view, scope, false, wayChoice),
			emptyState(
				`${service} has not run two versions yet`,
				'Deploys are told from the label "version". The agent sets it from "version_env" or "version_file" in ' +
					'/etc/witness/targets.json; with another client, add it as a tag.',
			),
		];

	const plan = byVersion
		? (way === 'deploy' ? planByDeploy : planByVersions)(view, scope, spells)
		: planByTime(scope, way);

	view.pinned.with = way;
	return [
		scopeBar(view, scope, !byVersion, wayChoice, ...(plan.controls ?? [])),
		...(await comparison(view, type, service, plan, { ...samples, selector: selectorOf(service, scope.filters) })),
	];
}
