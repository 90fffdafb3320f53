// The list of uploads, and one upload, trace or set of spans.
import { element } from '../dom.js';
import { formatCount, formatValue } from '../format.js';
import { apiUrl, get } from './api.js';
import { comparison } from './compare.js';
import { traceUrl } from './links.js';
import { Analysis, profileOf } from './panel.js';
import { answer, choice, emptyState, field, form, hint, link, listing, outsideLink, section } from './parts.js';
import { go, here, nearby, placeOf } from './place.js';
import { loadScope, noProfilesYet, nothingInRange, scopeBar, selectorOf, typeChoice, usefulTypes } from './scope.js';
import { HOUR_MS, lengthText, nounOf, summarize, timeElement, timeText, utcText } from './words.js';

const PAGE = 50;
const SPAN_DIGITS = 16;
const SPAN_LINKS = 10;

/** An id is told by its length. @param {string} text @returns {Query} */
function readIds(text) {
	const traceparent = /^00-([\da-f]{32})-[\da-f]{16}-[\da-f]{2}$/i.exec(text);
	const ids = traceparent
		? [traceparent[1]]
		: text
				.split(/[\s,]+/)
				.filter(Boolean)
				.map(id => id.replaceAll('-', '').toLowerCase());

	if (!ids.length || ids.some(id => !/^[\da-f]{1,32}$/i.test(id)))
		throw new Error('a trace id is 32 hex digits, and a span id 16');
	if (ids.every(id => id.length <= SPAN_DIGITS)) return { span: ids.join(',') };
	if (ids.length > 1) throw new Error('give one trace id, or any number of span ids');
	return { trace: ids[0] };
}

function lookupForm() {
	return form(
		'Open',
		async ({ ids }) => go(placeOf('profile', readIds(ids))),
		field('Trace id, or span ids', {
			name: 'ids',
			required: true,
			size: 40,
			placeholder: '4bf92f3577b34da6a3ce929d0e0e4736',
		}),
	);
}

/** @param {Upload} upload */
function labelsText({ labels }) {
	return Object.entries(labels)
		.filter(([name]) => name !== 'service_name')
		.map(pair => pair.join('='))
		.join(' · ');
}

/** @param {View} view */
export async function profilesView(view) {
	const scope = await loadScope(view);

	if (!scope) return [noProfilesYet(view)];

	const { samples, type } = scope,
		end = Number(view.params.get('before')) || samples.end;
	/** @type {{uploads: Upload[]}} */
	const { uploads } = await get(view, 'profiles/uploads', {
		...samples,
		end: Math.min(end, samples.end),
		limit: PAGE + 1,
	});
	const rows = uploads
		.slice(0, PAGE)
		.map(upload => [
			link(placeOf('profile', { upload: upload.id, type: type.id }), timeElement(upload.time_ms)),
			formatValue(upload.total ?? 0, type.unit),
			upload.duration_sec > 0 && lengthText(1000 * upload.duration_sec),
			labelsText(upload),
		]);

	return [
		section('Find the samples of a trace', lookupForm()),
		section(
			'Uploads',
			scopeBar(view, scope),
			rows.length ? listing(['Time', 'Total', 'Length', 'Labels'], rows) : await nothingInRange(view, scope),
			element(
				'div',
				{ class: 'actions' },
				view.params.has('before') && link(here({ before: null }), 'Newest'),
				uploads[PAGE] && link(here({ before: uploads[PAGE].time_ms }), 'Older'),
			),
		),
	];
}

/** @param {View} view @param {string} service @param {Record<string, string | undefined>} ids */
function traceLinks(view, service, { trace, span }) {
	return [
		trace && outsideLink(traceUrl(view, service, { trace }), 'Open the trace'),
		...(span?.split(',') ?? [])
			.slice(0, SPAN_LINKS)
			.map(id => outsideLink(traceUrl(view, service, { trace, span: id }), `Open span ${id}`)),
	];
}

/** @param {View} view @param {Upload} upload @param {Samples} history */
async function chooseBaseline(view, upload, history) {
	/** @type {{uploads: Upload[]}} */
	const { uploads } = await get(view, 'profiles/uploads', {
		...history,
		start: null,
		end: upload.time_ms - 1,
		limit: PAGE,
	});
	const chosen = view.params.get('baseline') ?? '';
	/** @type {Map<string, string>} */
	const options = new Map([
		['', 'None'],
		['hour', 'The hour before'],
	]);

	for (const { id, time_ms: time, labels } of uploads)
		options.set(id, [timeText(time, true), labels.version, labels.instance].filter(Boolean).join(' · '));
	options.set(chosen, options.get(chosen) ?? chosen);
	return {
		control: choice('Baseline', 'baseline', [...options], chosen, baseline => go(nearby({ baseline }))),
		half: chosen && {
			label: options.get(chosen) ?? '',
			samples: chosen === 'hour' ? { ...history, end: upload.time_ms - 1 } : { upload: chosen },
		},
	};
}

/** @param {Record<string, string | undefined>} ids */
function nothingFound({ upload }) {
	if (upload)
		return emptyState(
			'There is no such upload',
			'It may have passed the retention.',
			link(placeOf('profiles'), 'List the uploads'),
		);
	return emptyState(
		'No samples carry that id',
		'A span that used little CPU may never have been sampled. Samples have ' +
			'ids only when the profiler sees the tracer\'s context, as the labels "trace_id" and "span_id".',
		lookupForm(),
	);
}

/** @param {View} view */
export async function profileView(view) {
	const ids = Object.fromEntries(['upload', 'trace', 'span'].map(name => [name, view.params.get(name) ?? undefined]));
	/** @type {{uploads: Upload[]}} */
	const { uploads } = Object.values(ids).some(Boolean)
		? await get(view, 'profiles/uploads', { ...ids, limit: PAGE })
		: { uploads: [] };

	if (!uploads.length) return [nothingFound(ids)];

	/** @type {Catalog} */
	const catalog = await get(view, 'page/catalog');
	const types = usefulTypes(catalog.types.filter(({ id }) => uploads.some(each => each.types.includes(id))));
	const type = types.find(({ id }) => id === view.params.get('type')) ?? types[0],
		noun = nounOf(type.sample);
	const [upload] = uploads,
		{ service_name: service = '', version = '' } = upload.labels,
		samples = { ...ids, type: type.id };
	const history = {
		type: type.id,
		selector: selectorOf(service),
		start: Math.max(upload.time_ms - HOUR_MS, 1),
		end: upload.time_ms,
	};
	const title = ids.upload
		? `upload of ${timeText(upload.time_ms, true)}`
		: ids.trace
			? `trace ${ids.trace}`
			: `span ${ids.span}`;
	const baseline = await chooseBaseline(view, upload, history);
	const download = ids.upload ? apiUrl(`profiles/uploads/${upload.id}`) : apiUrl('page/pprof', samples);
	const bar = element(
		'div',
		{ class: 'scope fields' },
		typeChoice(types, type),
		baseline.control,
		element('a', { class: 'button', href: download, download: `${service}.pb.gz` }, 'Download pprof'),
		...traceLinks(view, service, ids),
	);

	if (baseline.half)
		return [
			bar,
			...(await comparison(
				view,
				type,
				service,
				{ base: baseline.half, head: { label: title, samples }, version },
				history,
			)),
		];

	/** @type {Graph} */
	const graph = await get(view, 'page/graph', samples);

	if (!graph.axes.length) return [bar, emptyState(`This ${title} has no ${noun}`, 'Choose another profile type.')];

	const profile = profileOf(graph, type),
		services = new Set(uploads.map(({ labels }) => labels.service_name));
	const about = `${ids.upload ? 'one upload' : title} at ${utcText(upload.time_ms)}`;
	const analysis = new Analysis(view, profile, { service, version, noun, history, about });
	const { headline, more } = summarize(profile, noun, name => analysis.open(name));

	return [
		bar,
		answer(
			headline,
			more,
			hint(`${[...services].join(', ')}, ${title}: ${formatValue(profile.whole.head, type.unit)}.`),
			hint(
				ids.upload
					? labelsText(upload)
					: `Only its own samples, from ${formatCount(graph.about.head.uploads, 'upload')}.`,
			),
		),
		analysis.element,
	];
}
