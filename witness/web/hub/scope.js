// The service, profile type, labels and time that Explore, Compare and Profiles share.
import { element, fill } from '../dom.js';
import { get } from './api.js';
import { choice, command, emptyState, field, form, hint, link, messageOf, plain } from './parts.js';
import { go, hubUrl, nearby, remember } from './place.js';
import { capitalized, DAY_MS, HOUR_MS, lengthText, MINUTE_MS, nounOf, spanText, timeText } from './words.js';

const RANGES_MS = [5 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS, DAY_MS, 7 * DAY_MS, 30 * DAY_MS];
const GROUPS = ['cpu', 'wall', 'allocations', 'memory', 'locks', 'goroutines', 'other'];

/** The parameters that follow a reader from one of those views to another. */
export const SCOPE_PARAMS = ['service', 'type', 'where', 'last', 'from', 'until'];

/** @typedef {NonNullable<Awaited<ReturnType<typeof loadScope>>>} Scope */

/** @param {string} name @param {string} value */
export function matcher(name, value) {
	return `${name}=${JSON.stringify(value)}`;
}

/** @param {string} service @param {string[]} filters each is NAME=VALUE */
export function selectorOf(service, filters = []) {
	const pairs = [`service_name=${service}`, ...filters].map(text => text.split('='));

	return `{${pairs.map(([name, ...value]) => matcher(name, value.join('='))).join(', ')}}`;
}

/** The most telling first. A count of samples says nothing that the time beside it does not. @param {ProfileType[]} types */
export function usefulTypes(types) {
	/** @param {ProfileType} type */
	const rank = type => 2 * GROUPS.indexOf(type.group) + Number(type.unit === 'count');

	return types
		.filter(type => type.sample !== 'samples' || !types.some(other => other !== type && other.name === type.name))
		.sort((a, b) => rank(a) - rank(b) || a.id.localeCompare(b.id));
}

/** @param {ProfileType[]} types @param {ProfileType} chosen */
export function typeChoice(types, chosen) {
	/** @param {ProfileType} type */
	const text = type =>
		capitalized(nounOf(type.sample)) +
		(types.some(other => other !== type && other.sample === type.sample) ? ` (${type.name})` : '');

	return choice(
		'Profile',
		'type',
		types.map(type => [type.id, text(type)]),
		chosen.id,
		type => go(nearby({ type })),
	);
}

/** @param {URLSearchParams} params */
function readRange(params) {
	const from = Math.floor(Number(params.get('from'))),
		until = Math.floor(Number(params.get('until')));
	const length = Math.floor(1000 * Number(params.get('last'))),
		end = Date.now();

	if (from > 0 && until >= from) return { start: from, end: until, length: 0 };
	return length > 0
		? { start: Math.max(end - length, 1), end, length }
		: { start: end - HOUR_MS, end, length: HOUR_MS };
}

/** @param {number} start @param {number} end */
export function rangeParams(start, end) {
	return { from: start, until: end, last: null };
}

/** By cost, largest first. @param {View} view @param {Omit<Samples, 'selector'>} samples @returns {Promise<Line[]>} */
export async function loadServices(view, { type, start, end }) {
	return (await get(view, 'page/timeline', { type, start, end, by: 'service_name' })).lines;
}

/** Null when the tenant has no profiles at all. @param {View} view */
export async function loadScope(view) {
	const { params } = view,
		{ start, end, length } = readRange(params),
		filters = params.getAll('where');
	/** @type {Catalog} */
	const all = await get(view, 'page/catalog'),
		services = all.values.sort();

	if (!services.length) return null;

	const service =
		params.get('service') ??
		(await loadServices(view, { type: usefulTypes(all.types)[0].id, start, end }))[0]?.value ??
		services[0];
	/** @type {Catalog} */
	let catalog = await get(view, 'page/catalog', { selector: selectorOf(service), start, end });

	// A type that was asked for is not swapped for another just because this time lacks it.
	if (!catalog.types.some(({ id }) => id === (params.get('type') ?? id)))
		catalog = await get(view, 'page/catalog', { selector: selectorOf(service) });

	const types = usefulTypes(catalog.types.length ? catalog.types : all.types);
	const type = types.find(({ id }) => id === params.get('type')) ?? types[0];

	remember({ service });
	view.pinned = { ...rangeParams(start, end), type: type.id };
	return {
		service,
		services: [...new Set([...services, service])],
		type,
		types,
		filters,
		length,
		labels: catalog.labels.filter(name => !name.startsWith('__') && name !== 'service_name').sort(),
		samples: { type: type.id, selector: selectorOf(service, filters), start, end },
	};
}

/** @param {Scope} scope @param {HTMLElement} slot */
function rangeChoice({ samples: { start, end }, length }, slot) {
	const lengths = [...new Set([...RANGES_MS, length])].filter(Boolean).sort((a, b) => a - b);
	/** @param {number} ms */
	const local = ms => new Date(ms - new Date(ms).getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 19);
	/** @param {string} label @param {string} name @param {number} ms */
	const moment = (label, name, ms) =>
		field(label, { name, type: 'datetime-local', step: 1, value: local(ms), required: true });
	const custom = form(
		'Show',
		async ({ from, until }) => {
			if (Date.parse(until) <= Date.parse(from)) throw new Error('the end must come after the start');
			go(nearby(rangeParams(Date.parse(from), Date.parse(until))));
		},
		moment('From', 'from', start),
		moment('Until', 'until', end),
	);
	/** @type {[string, string][]} */
	const options = lengths.map(ms => [String(ms / 1000), `Last ${lengthText(ms).replace(/^1 /, '')}`]);

	if (!length) options.unshift(['0', spanText(start, end)]);
	return choice('Time', 'last', [...options, ['custom', 'Choose times…']], String(length / 1000), last =>
		Number(last) ? go(nearby({ last, from: null, until: null })) : fill(slot, last === 'custom' && custom),
	);
}

/** @param {View} view @param {Scope} scope */
function labelChoices(view, { labels, filters, samples }) {
	const slot = element('span', { class: 'contents' });
	/** @param {string} label */
	const offerValues = async label => {
		/** @type {Catalog} */
		const { values } = label ? await get(view, 'page/catalog', { ...samples, label }) : { values: [] };
		const others = filters.filter(filter => !filter.startsWith(`${label}=`));

		fill(
			slot,
			label &&
				choice('Value', 'value', [['', 'Choose…'], ...plain(values.sort())], '', value =>
					go(nearby({ where: [...others, `${label}=${value}`] })),
				),
		);
	};

	return [
		labels.length > 0 &&
			choice('Label', 'label', [['', 'Filter by…'], ...plain(labels)], '', label =>
				offerValues(label).catch(error => fill(slot, hint(messageOf(error)))),
			),
		slot,
		...filters.map(filter =>
			element(
				'a',
				{
					class: 'chip',
					href: nearby({ where: filters.filter(other => other !== filter) }),
					'aria-label': `Remove the filter ${filter}`,
				},
				`${filter} ×`,
			),
		),
	];
}

/** @param {View} view @param {Scope} scope @param {boolean} withTime @param {Child[]} extras */
export function scopeBar(view, scope, withTime = true, ...extras) {
	const times = element('div');

	return element(
		'div',
		{ class: 'scope' },
		element(
			'div',
			{ class: 'fields' },
			choice('Service', 'service', plain(scope.services), scope.service, service =>
				go(nearby({ service, where: null, version: null, base: null, deploy: null })),
			),
			typeChoice(scope.types, scope.type),
			withTime && rangeChoice(scope, times),
			...extras,
			...labelChoices(view, scope),
		),
		times,
	);
}

/** @param {View} view */
export function noProfilesYet(view) {
	return emptyState(
		'No profiles have arrived yet',
		"Make a token that can upload, on the hub's host:",
		command(`witness hub token add --tenant ${view.me.tenant.name} --kind ingest --name fleet > ingest-token`),
		'Put it in /etc/witness on the workload\'s host. Give the workload "continuous": true in targets.json there, and run:',
		command(
			`echo '{"exporters": [{"type": "hub", "url": "${hubUrl()}",`,
			'    "token_file": "/etc/witness/ingest-token"}]}\' > agent.json',
			'RUNNER_CONFIG_FILE=agent.json witness run',
		),
		'Or point a Pyroscope or OpenTelemetry client at this hub, or send one file:',
		command(
			`curl -H "Authorization: Bearer $(cat ingest-token)" --data-binary @cpu.pb.gz '${hubUrl()}/ingest?name=shop'`,
		),
	);
}

/** @param {View} view @param {Scope} scope */
export async function nothingInRange(view, { service, type, filters, samples }) {
	/** @type {{uploads: Upload[]}} */
	const {
		uploads: [latest],
	} = await get(view, 'profiles/uploads', { ...samples, start: null, end: null, limit: 1 });
	const title = `${service} has no ${nounOf(type.sample)} from ${spanText(samples.start, samples.end)}`;

	if (!latest)
		return emptyState(
			title,
			filters.length ? 'Nothing has these labels. Remove a filter.' : 'It has sent none at all.',
		);
	return emptyState(
		title,
		element(
			'p',
			{},
			`Its latest upload is from ${timeText(latest.time_ms)}. `,
			link(
				nearby(rangeParams(Math.max(latest.time_ms - HOUR_MS, 1), latest.time_ms)),
				'Show the hour up to then',
			),
		),
		"If it should still be sending, the agent's log says why it is not:",
		command('journalctl -u witness-agent'),
	);
}

/** When each version ran, by start. @param {View} view @param {Query} query @returns {Promise<Spell[]>} */
export async function loadVersions(view, query) {
	return (await get(view, 'page/versions', query)).versions;
}
