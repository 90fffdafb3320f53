import { element } from '../dom.js';
import { get, mayChange, send } from './api.js';
import { carefulButton, choice, emptyState, field, form, hint, link, listing, section } from './parts.js';
import { placeOf } from './place.js';
import { lengthText, nounOf, timeElement } from './words.js';

const WINDOWS_SEC = [60, 300, 900, 3600];

/** @param {View} view */
function noWebhookWarning(view) {
	return element(
		'span',
		{ class: 'refusal' },
		'Nothing is sent until ',
		view.me.kind === 'admin' ? link(placeOf('settings'), 'a webhook is set') : 'an admin sets a webhook',
		'.',
	);
}

/** @param {View} view @param {Samples} samples @param {string} name @param {number} share what it is now */
export function alertForm(view, { type, selector }, name, share) {
	const suggested = Math.min(Math.ceil(100 * Math.max(1.25 * share, share + 0.02)), 99);

	if (!mayChange(view)) return hint('Making an alert takes a member or admin token.');
	return form(
		'Create alert',
		async ({ above, window }) => {
			await send('POST', 'alerts', {
				function: name,
				type,
				selector,
				above_percent: Number(above),
				window_sec: Number(window),
			});

			const { has_webhook: hasWebhook } = await get(view, 'alerts');

			return element(
				'span',
				{},
				'Created. ',
				link(placeOf('alerts'), 'See all alerts'),
				'. ',
				!hasWebhook && noWebhookWarning(view),
			);
		},
		field('Total above, in %', {
			name: 'above',
			type: 'number',
			min: 0.01,
			max: 99.99,
			step: 'any',
			value: suggested,
			required: true,
		}),
		choice(
			'Over the last',
			'window',
			WINDOWS_SEC.map(sec => [String(sec), lengthText(1000 * sec)]),
			'300',
		),
	);
}

/** @param {Alert} alert */
function stateOf({ firing, percent, problem, checked_at: checkedAt }) {
	const word = firing ? '▲ firing' : percent !== null ? 'quiet' : checkedAt ? 'not measured' : 'new';

	return [
		element('span', { class: firing ? 'badge regressed' : 'badge' }, word),
		' ',
		percent === null ? problem : `at ${percent.toFixed(1)}%`,
	];
}

/** @param {View} view */
export async function alertsView(view) {
	/** @type {{alerts: Alert[], has_webhook: boolean}} */
	const { alerts, has_webhook: hasWebhook } = await get(view, 'alerts');

	if (!alerts.length)
		return [
			emptyState(
				'No alerts yet',
				element(
					'p',
					{},
					'Pick a function in ',
					link(placeOf('explore'), 'Explore'),
					", and create one in its panel. The hub then tells your webhook when that function's share passes a threshold.",
				),
			),
		];
	return [
		section(
			'Alerts',
			hint('The hub checks each once a minute. ', !hasWebhook && noWebhookWarning(view)),
			listing(
				['Function', 'Rule', 'State', 'Checked', 'Made by', ''],
				alerts.map(alert => [
					element('code', {}, alert.function),
					[
						`Above ${alert.above_percent}% of ${nounOf(alert.type.split(':')[1])} over ${lengthText(1000 * alert.window_sec)}`,
						hint(alert.selector),
					],
					stateOf(alert),
					timeElement(alert.checked_at),
					alert.created_by,
					mayChange(view) &&
						carefulButton('Remove', `Remove the alert on ${alert.function}?`, () =>
							send('DELETE', `alerts/${alert.id}`),
						),
				]),
			),
		),
	];
}
