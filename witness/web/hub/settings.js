import { element, fill } from '../dom.js';
import { formatCount, formatValue } from '../format.js';
import { get, send, unlessMissing } from './api.js';
import { agentCommand } from './deploys.js';
import { carefulButton, choice, command, emptyState, field, form, hint, link, listing, section } from './parts.js';
import { go, here } from './place.js';
import { DAY_MS, lengthText, timeElement } from './words.js';

const AUDIT_PAGE = 25;
const DAY_SEC = DAY_MS / 1000;

/** @type {[string, string][]} */
const TOKEN_KINDS = [
	['read', 'read: look at everything'],
	['member', 'member: look, capture and alert'],
	['admin', 'admin: also settings'],
	['capture', 'capture: only ask for captures'],
	['ingest', 'ingest: only upload profiles'],
	['bootstrap', 'bootstrap: enroll agents'],
];

/** @param {string} path @param {object} body */
async function change(path, body) {
	await send('PUT', `settings/${path}`, body);
	go();
}

/** @param {string} state @param {string} usual */
function stateBadge(state, usual) {
	return element('span', { class: state === usual ? 'badge improved' : 'badge' }, state);
}

/** @param {string} what @param {string} secret */
function shownOnce(what, secret) {
	return element('div', { class: 'secret' }, `Copy the ${what} now. It cannot be shown again.`, command(secret));
}

/** @param {View} view */
function profiler({
	me: {
		tenant: { enabled },
	},
}) {
	return section(
		'Profiler',
		hint(
			enabled
				? 'It is on: agents can enroll, and captures can be asked for.'
				: 'It is off: no agent can enroll, and no capture can be asked for. Uploads still arrive.',
		),
		enabled
			? carefulButton('Disable the profiler', 'Disable the profiler? Queued captures will fail.', () =>
					send('PUT', 'settings/profiler', { enabled: false }),
				)
			: form('Enable the profiler', () => change('profiler', { enabled: true })),
	);
}

/** @param {View} view */
async function tokens(view) {
	const slot = element('div');
	const refresh = async () => {
		/** @type {{tokens: Record<string, string>[]}} */
		const { tokens: all } = await get(view, 'settings/tokens');

		fill(
			slot,
			listing(
				['Name', 'Kind', 'State', 'Made', 'Expires', ''],
				all.map(token => [
					token.name,
					token.kind,
					stateBadge(token.state, 'live'),
					timeElement(token.created_at),
					timeElement(token.expires_at),
					token.state === 'live' &&
						carefulButton('Revoke', `Revoke ${token.name}? Whoever uses it is shut out at once.`, () =>
							send('DELETE', `settings/tokens/${token.id}`),
						),
				]),
			),
		);
	};

	await refresh();
	return section(
		'Tokens',
		slot,
		form(
			'Create token',
			async ({ name, kind, days }) => {
				const life = days ? Math.round(DAY_SEC * Number(days)) : undefined;
				const { token } = await send('POST', 'settings/tokens', { name, kind, expires_in_sec: life });

				// The token is shown even if the list cannot be had.
				refresh().catch(() => {});
				return shownOnce('token', token);
			},
			field('Name', { name: 'name', required: true, placeholder: 'Who or what uses it' }),
			choice('Kind', 'kind', TOKEN_KINDS, 'read'),
			field('Days until it expires', {
				name: 'days',
				type: 'number',
				min: 0.01,
				step: 'any',
				placeholder: 'Optional',
			}),
		),
	);
}

/** @param {View} view */
async function agents(view) {
	/** @type {{agents: Record<string, string>[]}} */
	const { agents: all } = await get(view, 'settings/agents');

	if (!all.length)
		return section(
			'Agents',
			hint('None has enrolled. Create a bootstrap token, save it as "token" on a host, and run:'),
			agentCommand(view),
		);
	return section(
		'Agents',
		listing(
			['Instance', 'State', 'Since', 'Version', 'Enrolled with', ''],
			all.map(agent => [
				agent.instance,
				stateBadge(agent.state, 'connected'),
				timeElement(agent.last_seen_at),
				agent.version,
				agent.enrolled_by,
				agent.state !== 'revoked' &&
					carefulButton('Revoke', `Revoke ${agent.instance}? It stops, and must enroll again.`, () =>
						send('DELETE', `settings/agents/${agent.id}`),
					),
			]),
		),
	);
}

/** @param {View} view */
async function retention(view) {
	const usage = await get(view, 'settings/profiles');
	/** @type {[string, number][]} */
	const services = Object.entries(usage.service_retention_sec);

	return section(
		'Retention',
		hint(
			`Profiles are kept for ${lengthText(1000 * usage.retention_sec)}. They take ${formatValue(usage.bytes, 'bytes')} of ` +
				`${formatValue(usage.bytes_max, 'bytes')}, in ${formatValue(usage.series)} of ${formatValue(usage.series_max)} series.`,
		),
		services.length > 0 &&
			listing(
				['Service', 'Kept for', ''],
				services.map(([service, seconds]) => [
					service,
					lengthText(1000 * seconds),
					carefulButton(
						'Remove',
						`Keep ${service} for as long as the rest? Older profiles of it are deleted.`,
						() => send('PUT', 'settings/profiles', { service, retention_sec: 0 }),
					),
				]),
			),
		form(
			'Set retention',
			async ({ service, kept }) => {
				const seconds = Math.round(DAY_SEC * Number(kept)),
					now = new Map(services).get(service) ?? usage.retention_sec;

				if (
					seconds >= now ||
					confirm(`Delete the profiles that are older than ${formatCount(Number(kept), 'day')}?`)
				)
					await change('profiles', { service: service || undefined, retention_sec: seconds });
			},
			field('Days', { name: 'kept', type: 'number', min: 0.05, step: 'any', required: true }),
			field('Service', { name: 'service', placeholder: 'All services' }),
		),
	);
}

/** @param {View} view */
async function webhook(view) {
	const slot = element('div');
	/** @param {{origin: string, waiting: number, last_error: string | null} | undefined} hook */
	const describe = hook =>
		hook
			? fill(
					slot,
					listing(
						['Goes to', 'Waiting', 'Last error', ''],
						[
							[
								hook.origin,
								String(hook.waiting),
								hook.last_error,
								carefulButton('Remove', 'Remove the webhook, and drop the events that wait?', () =>
									send('DELETE', 'settings/webhook'),
								),
							],
						],
					),
				)
			: fill(slot, hint("None is set. It is told of each capture's outcome, and of alerts."));

	describe(await get(view, 'settings/webhook').catch(unlessMissing));
	return section(
		'Webhook',
		slot,
		form(
			'Set webhook',
			async ({ url }) => {
				const hook = await send('PUT', 'settings/webhook', { url });

				describe(hook);
				return shownOnce('signing secret', hook.secret);
			},
			field('URL', {
				name: 'url',
				type: 'url',
				size: 44,
				required: true,
				placeholder: 'https://chat.example.com/hooks/…',
			}),
		),
	);
}

/** @param {View} view */
function links(view) {
	/** @param {string} kind @param {string} label @param {string} placeholder @param {Child} more */
	const patternForm = (kind, label, placeholder, more) =>
		form(
			`Set ${kind} link`,
			values => change('links', { kind, ...values }),
			field(label, { name: 'pattern', size: 44, required: true, placeholder }),
			more,
			field('Service', { name: 'service', placeholder: 'All services' }),
		);

	return section(
		'Links',
		hint(
			"A function then links to its line, and a trace's samples to the trace. A pattern may hold ",
			element('code', {}, '{file} {line} {version} {service} {trace} {span}'),
			'.',
		),
		view.links.length > 0 &&
			listing(
				['To', 'Service', 'Pattern', 'Build folder', ''],
				view.links.map(({ kind, service, pattern, root }) => [
					kind,
					service || 'All',
					element('code', {}, pattern),
					root,
					form('Remove', () => change('links', { kind, service })),
				]),
			),
		patternForm(
			'source',
			'Source',
			'https://git.example.com/shop/blob/{version}/{file}#L{line}',
			field('Build folder, cut from paths', { name: 'root', placeholder: '/src/shop' }),
		),
		patternForm('trace', 'Traces', 'https://traces.example.com/trace/{trace}', null),
	);
}

/** @param {View} view */
async function audit(view) {
	/** @type {{entries: Record<string, string>[]}} */
	const { entries } = await get(view, 'settings/audit', { limit: AUDIT_PAGE, before: view.params.get('before') });

	return section(
		'Audit log',
		listing(
			['When', 'Who', 'Did', 'To'],
			entries.map(({ at, actor, action, detail }) => [timeElement(at), actor, action, detail]),
		),
		element(
			'div',
			{ class: 'actions' },
			view.params.has('before') && link(here({ before: null }), 'Newest'),
			entries.length === AUDIT_PAGE && link(here({ before: entries.at(-1)?.id }), 'Older'),
		),
	);
}

/** @param {View} view */
export async function settingsView(view) {
	if (view.me.kind !== 'admin')
		return [
			emptyState(
				'Settings are for admins',
				"Sign in with an admin token. This makes one, on the hub's host:",
				command(`witness hub token add --tenant ${view.me.tenant.name} --kind admin --name NAME`),
			),
		];
	return [
		element(
			'div',
			{ class: 'settings' },
			...(await Promise.all(
				[profiler, agents, tokens, retention, links, webhook, audit].map(part => part(view)),
			)),
		),
	];
}
