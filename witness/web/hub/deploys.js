import { element, fill } from '../dom.js';
import { verdictBadge } from '../verdict.js';
import { get, mayChange, send } from './api.js';
import { choice, command, emptyState, field, form, hint, keepFresh, link, listing, rowMaker } from './parts.js';
import { go, here, hubUrl, placeOf } from './place.js';
import { lengthText, timeElement } from './words.js';

const PAGE = 50;
const HEADINGS = ['Capture', 'Outcome', 'Asked by', 'Instance', 'When'];
const LENGTHS_SEC = [5, 15, 60, 300];

/** @param {CaptureRequest} request */
export function requestTitle({ workload, version, env }) {
	return `${workload} ${version}${env && ` in ${env}`}`;
}

/** What has become of a request that has no verdict. @param {CaptureRequest} request */
export function outcomeText({ status, reason, baseline, instance, duration_sec: seconds }) {
	if (status === 'queued') return 'Waiting for an agent that has this workload.';
	if (status === 'running') return `Capturing on ${instance} for ${lengthText(1000 * seconds)}.`;
	return reason || (baseline ? 'It was not compared.' : 'The first version: the next one will be compared with it.');
}

/** @param {CaptureRequest} request */
export function statusBadge({ status, verdict }) {
	const words =
		{ pushed: 'captured', nothing_to_push: 'idle', failed: '✕ failed', running: '● running' }[status] ?? status;

	return verdict ? verdictBadge(verdict) : element('span', { class: `badge ${status}` }, words);
}

/** @param {View} view */
function askForm(view) {
	if (!mayChange(view)) return hint('Your token can only read. Asking for a capture takes a member or admin token.');
	if (!view.me.tenant.enabled)
		return hint(
			'The profiler is off, so no capture can be asked for. ',
			view.me.kind === 'admin'
				? link(placeOf('settings'), 'Enable it in Settings')
				: 'An admin can enable it in Settings',
			'.',
		);
	return form(
		'Capture',
		async ({ seconds, ...labels }) => {
			const duration = Number(seconds),
				warmup = duration < 15 ? 0 : undefined;
			const { deduped } = await send('POST', 'profiling/captures', {
				...labels,
				duration_sec: duration,
				warmup_sec: warmup,
			});

			if (view.params.has('before')) go(placeOf('deploys'));
			return deduped ? 'That capture is already under way.' : 'Asked. It will show below.';
		},
		field('Workload', { name: 'workload', required: true, list: 'workloads', placeholder: 'checkout-api' }),
		field('Version', { name: 'version', required: true, placeholder: '1.4.2' }),
		field('Environment', { name: 'env', list: 'envs', placeholder: 'Optional' }),
		choice(
			'For',
			'seconds',
			LENGTHS_SEC.map(sec => [String(sec), lengthText(1000 * sec)]),
			'60',
		),
	);
}

/** @param {View} view */
export function agentCommand({ me: { tenant } }) {
	return command(
		`RUNNER_TENANT=${tenant.name} RUNNER_ENROLL_URL=${hubUrl()} \\`,
		'    RUNNER_BOOTSTRAP_TOKEN_FILE=token witness run',
	);
}

/** @param {View} view */
function noRequestsYet(view) {
	const { tenant } = view.me;

	return emptyState(
		'No captures yet',
		"Make a token for agents, on the hub's host:",
		command(`witness hub token add --tenant ${tenant.name} --kind bootstrap --name fleet > token`),
		"On the workload's host, list it in /etc/witness/targets.json and start an agent:",
		agentCommand(view),
		'Then ask above, or have the pipeline ask after each deploy:',
		command(
			`WITNESS_TOKEN=... witness request --hub ${hubUrl()} \\`,
			'    --workload checkout-api --version 1.4.2',
		),
	);
}

/** @param {CaptureRequest} request */
function requestRow(request) {
	return rowMaker(HEADINGS)([
		[
			link(placeOf('capture', { id: request.request_id }), requestTitle(request)),
			request.kind === 'replicate' && hint('replicate'),
		],
		[statusBadge(request), ' ', request.headline?.replace(/^[\w ()]+: /, '') ?? outcomeText(request)],
		request.requested_by,
		request.instance,
		timeElement(request.requested_at),
	]);
}

/** @param {View} view */
export async function deploysView(view) {
	const table = listing(HEADINGS, []),
		body = table.tBodies[0],
		empty = noRequestsYet(view);
	const pages = element('div', { class: 'actions' }),
		older = link('', 'Older');
	const suggestions = {
		workload: element('datalist', { id: 'workloads' }),
		env: element('datalist', { id: 'envs' }),
	};
	/** @type {Map<string, HTMLElement>} */
	let shown = new Map();
	const refresh = async () => {
		/** @type {{requests: CaptureRequest[]}} */
		const { requests } = await get(view, 'profiling/captures', { limit: PAGE, before: view.params.get('before') });
		const keys = requests.map(request => JSON.stringify(request)),
			focused = document.activeElement;

		table.hidden = !requests.length;
		empty.hidden = requests.length > 0 || view.params.has('before');
		older.hidden = requests.length < PAGE;
		if (keys.join() === [...shown.keys()].join()) return;
		// A row that has not changed is kept, and with it the keyboard's place.
		shown = new Map(keys.map((key, i) => [key, shown.get(key) ?? requestRow(requests[i])]));
		fill(body, ...shown.values());
		if (focused instanceof HTMLElement && body.contains(focused)) focused.focus({ preventScroll: true });
		older.href = here({ before: requests.at(-1)?.request_id });
		for (const key of /** @type {const} */ (['workload', 'env']))
			fill(
				suggestions[key],
				...[...new Set(requests.map(request => request[key]))].map(value => element('option', { value })),
			);
	};

	await refresh();
	table.classList.add('log');
	return [
		element(
			'section',
			{ class: 'answer' },
			element('h1', {}, 'What did a deploy change?'),
			hint('Name the version that is running now, and Witness captures it and compares it with the one before.'),
			askForm(view),
		),
		keepFresh(view, refresh),
		table,
		empty,
		suggestions.workload,
		suggestions.env,
		fill(pages, view.params.has('before') && link(placeOf('deploys'), 'Newest'), older),
	];
}
