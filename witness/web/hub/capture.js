import { element } from '../dom.js';
import { Profile } from '../profile.js';
import { noteList, verdictSection } from '../verdict.js';
import { apiUrl, get, mayChange, send } from './api.js';
import { outcomeText, requestTitle, statusBadge } from './deploys.js';
import { Analysis } from './panel.js';
import { answer, choice, command, emptyState, form, hint, keepFresh, link } from './parts.js';
import { go, nearby, placeOf } from './place.js';
import { selectorOf } from './scope.js';
import { capitalized, HOUR_MS, nounOf, summarize, timeElement, utcText } from './words.js';

const AXIS_TITLES = new Map(
	Object.entries({
		cpu: 'CPU',
		offcpu: 'Off CPU',
		lock: 'Locks',
		alloc: 'Allocations',
		inuse: 'Live memory',
		syscall: 'System calls',
		io: 'I/O',
		fault: 'Page faults',
		event: 'Events',
	}),
);

/** @param {CaptureFile} capture */
function instrumentation({ probes, overhead }) {
	if (!probes) return null;

	const cost = overhead?.spent_percent === undefined ? '' : `, at ${overhead.spent_percent.toFixed(2)}% overhead`;
	const count =
		probes.attached === probes.requested
			? 'full instrumentation'
			: `${probes.attached} of ${probes.requested} probes`;

	return element(
		'div',
		{ class: 'probes' },
		hint('Measured with ', element('strong', {}, count), `${cost}.`),
		noteList((probes.missing ?? []).map(({ name, reason }) => `Missing ${name}: ${reason}`)),
	);
}

/** @param {CaptureRequest} request */
function replicateButton({ workload, version, env, duration_sec, warmup_sec }) {
	return form('Ask for a replicate', async () => {
		const asked = await send('POST', 'profiling/captures', {
			workload,
			version,
			env,
			duration_sec,
			warmup_sec,
			kind: 'replicate',
		});

		go(placeOf('capture', { id: asked.request_id }));
	});
}

/** @param {View} view @param {CaptureRequest} request */
function heading(view, request) {
	return element(
		'header',
		{ class: 'title' },
		element(
			'div',
			{},
			element('h2', {}, requestTitle(request), ' ', statusBadge(request)),
			hint(
				request.kind === 'replicate' && 'Replicate · ',
				request.baseline && `Against ${request.baseline} · `,
				`Asked by ${request.requested_by} at `,
				timeElement(request.requested_at),
				request.instance && ` · On ${request.instance}`,
			),
		),
		request.status === 'pushed' && mayChange(view) && replicateButton(request),
	);
}

/** @param {CaptureFile} capture @param {string} chosen @param {Finding[]} findings */
function axisTabs({ axes }, chosen, findings) {
	return element(
		'nav',
		{ class: 'tabs', 'aria-label': 'Axes' },
		...Object.entries(axes).map(([axis, { state }]) => {
			const direction = findings.find(finding => finding.axis === axis)?.direction;

			return element(
				'a',
				{
					href: nearby({ axis, type: null }),
					name: axis,
					class: state,
					'aria-current': axis === chosen && 'page',
				},
				AXIS_TITLES.get(axis) ?? axis,
				direction && (direction === 'regressed' ? ' ▲' : ' ▼'),
			);
		}),
	);
}

/** The workload's continuous profiles around the capture. @param {View} view @param {CaptureRequest} request @param {string} sample */
async function findHistory(view, { workload, requested_at: requestedAt }, sample) {
	const time = Date.parse(requestedAt);
	const range = { selector: selectorOf(workload), start: time - HOUR_MS, end: Math.min(time + HOUR_MS, Date.now()) };
	/** @type {Catalog} */
	const { types } = await get(view, 'page/catalog', range),
		type = types.find(each => each.sample === sample);

	return type && { ...range, type: type.id };
}

/** @param {View} view @param {CaptureRequest} request @param {CaptureFile} capture @param {string} axis @param {string} [typeName] */
async function drawAxis(view, request, capture, axis, typeName) {
	const { state = 'unavailable', reason } = capture.axes[axis] ?? {},
		id = request.request_id;

	if (state === 'unavailable')
		return { parts: [emptyState('This was not measured', reason && `${capitalized(reason)}.`)] };

	/** @type {Graph} */
	const {
		axes: [data],
		about,
	} = await get(view, `page/captures/${id}/${encodeURIComponent(axis)}`);
	const found = data.types.findIndex(({ name }) => name === typeName),
		index = found < 0 ? data.defaultType : found;
	const { name } = data.types[index],
		profile = new Profile(data, index),
		noun = nounOf(name);
	const analysis = new Analysis(view, profile, {
		service: request.workload,
		version: request.version,
		noun,
		diff: request.diff,
		history: await findHistory(view, request, name),
		about: `${requestTitle(request)}${about.base.runs ? ` against ${request.baseline}` : ''}, ${utcText(Date.parse(request.requested_at))}`,
	});
	const download = apiUrl(`profiling/captures/${id}/axes/${encodeURIComponent(axis)}`);

	return {
		analysis,
		summary: summarize(profile, noun, each => analysis.open(each)),
		parts: [
			element(
				'div',
				{ class: 'fields' },
				data.types.length > 1 &&
					choice(
						'Measure',
						'type',
						data.types.map(type => [type.name, capitalized(nounOf(type.name))]),
						name,
						type => go(nearby({ axis, type })),
					),
				element('a', { class: 'button', href: download, download: `${axis}.pb.gz` }, 'Download pprof'),
			),
			noteList([
				...(reason ? [`${state === 'partial' ? 'Partial' : 'Note'}: ${reason}.`] : []),
				...(request.diff && !about.base.runs
					? ['Drawn without the baseline, which could not be compared here or is no longer kept.']
					: []),
			]),
			profile.isEmpty
				? emptyState('None seen', 'It may still have happened while the probes were off.')
				: analysis.element,
		],
	};
}

/** @param {View} view @param {CaptureRequest} request @param {CaptureFile} capture */
async function measured(view, request, capture) {
	const { diff } = request,
		findings = diff?.findings ?? [],
		isChosen = view.params.has('axis');
	const axis = view.params.get('axis') ?? findings[0]?.axis ?? Object.keys(capture.axes)[0];
	const { parts, analysis, summary } = await drawAxis(
		view,
		request,
		capture,
		axis,
		view.params.get('type') ?? (isChosen ? undefined : findings[0]?.type),
	);
	const facts = [instrumentation(capture), noteList(capture.notes ?? [])];
	/** @param {Finding} finding @param {string} name */
	const pick = (finding, name) =>
		finding.axis === axis && analysis
			? analysis.open(name)
			: go(nearby({ axis: finding.axis, type: finding.type, fn: name }));

	return [
		diff
			? verdictSection(diff, pick, ...facts)
			: answer(summary?.headline ?? ['Captured.'], summary?.more, hint(outcomeText(request)), ...facts),
		axisTabs(capture, axis, findings),
		...parts,
	];
}

/** @param {View} view */
export async function captureView(view) {
	const path = `profiling/captures/${encodeURIComponent(view.params.get('id') || '-')}`;
	/** @type {CaptureRequest} */
	const request = await get(view, path);
	const top = heading(view, request),
		outcome = capitalized(outcomeText(request));

	if (request.capture) return [top, ...(await measured(view, request, request.capture))];
	if (!request.finished_at)
		return [
			top,
			answer([outcome], hint('This page shows the result as soon as there is one.')),
			keepFresh(view, async () => ((await get(view, path)).status === request.status ? undefined : go())),
		];
	if (request.status === 'pushed')
		return [
			top,
			request.diff && verdictSection(request.diff, () => {}),
			emptyState('Its profiles are no longer kept', 'Newer captures have taken their room.'),
		];
	return [
		top,
		answer([outcome]),
		request.status === 'failed' &&
			emptyState(
				'What to check',
				"On the workload's host, this tests the target list and the probes:",
				command('witness doctor'),
				view.me.kind === 'admin' && link(placeOf('settings'), 'See which agents are connected'),
			),
	];
}
