// The frame around the views, and signing in.
import { element, fill, listenForSearchKey } from '../dom.js';
import { alertsView } from './alerts.js';
import { get, HubError, send } from './api.js';
import { captureView } from './capture.js';
import { compareView } from './compare.js';
import { deploysView } from './deploys.js';
import { exploreView } from './explore.js';
import { command, copyButton, emptyState, field, form, hint, link, messageOf } from './parts.js';
import { currentPlace, go, lastingUrl, placeOf } from './place.js';
import { profilesView, profileView } from './profiles.js';
import { SCOPE_PARAMS } from './scope.js';
import { settingsView } from './settings.js';

/** @type {{name: string, title: string, show: (view: View) => Promise<Child[]>, under?: string, isScoped?: boolean}[]} */
const VIEWS = [
	{ name: 'deploys', title: 'Deploys', show: deploysView },
	{ name: 'capture', title: 'Capture', show: captureView, under: 'deploys' },
	{ name: 'explore', title: 'Explore', show: exploreView, isScoped: true },
	{ name: 'compare', title: 'Compare', show: compareView, isScoped: true },
	{ name: 'profiles', title: 'Profiles', show: profilesView, isScoped: true },
	{ name: 'profile', title: 'Profile', show: profileView, under: 'profiles' },
	{ name: 'alerts', title: 'Alerts', show: alertsView },
	{ name: 'settings', title: 'Settings', show: settingsView },
];

const masthead = element('header', { class: 'masthead' });
const main = element('main', { tabindex: -1 });
let showing = new AbortController(),
	shownName = '';

/** @param {View} [view] none before signing in @param {string} [current] */
function fillMasthead(view, current) {
	const { params } = currentPlace(),
		scope = Object.fromEntries(SCOPE_PARAMS.map(name => [name, params.getAll(name)]));
	const tabs = VIEWS.filter(({ name, under }) => !under && (name !== 'settings' || view?.me.kind === 'admin'));

	fill(
		masthead,
		element(
			'a',
			{ class: 'brand', href: placeOf('deploys') },
			element('img', { src: 'web/hub/icon.svg', alt: '' }),
			'Witness',
		),
		view &&
			element(
				'nav',
				{ class: 'tabs', 'aria-label': 'Views' },
				...tabs.map(({ name, title, isScoped }) =>
					element(
						'a',
						{ href: placeOf(name, isScoped ? scope : {}), 'aria-current': name === current && 'page' },
						title,
					),
				),
			),
		view &&
			element(
				'div',
				{ class: 'account' },
				element(
					'span',
					{ class: 'hint', title: `A token of the kind ${view.me.kind}` },
					`${view.me.name} · ${view.me.tenant.name}`,
				),
				copyButton('Copy link', () => lastingUrl(view)),
				form('Sign out', () => send('DELETE', 'session').finally(() => go())),
			),
	);
}

function signIn() {
	const submit = async (/** @type {Record<string, string>} */ { token }) => {
		if (!/^[!-~]+$/.test(token)) throw new Error('a token is one word, such as wread_…');
		await send('POST', 'session', undefined, { 'x-witness-token': token });
		await get(showing, 'whoami').catch(() => {
			throw new Error("the browser did not keep the hub's cookie; allow cookies for this site");
		});
		go();
	};

	return element(
		'section',
		{ class: 'sign-in' },
		element('h1', {}, 'Sign in'),
		hint('Witness shows what changed inside a service between two deploys.'),
		form(
			'Sign in',
			submit,
			field('A read, member or admin token', {
				name: 'token',
				type: 'password',
				required: true,
				autocomplete: 'current-password',
			}),
		),
		hint("No token? Ask an admin, or make one on the hub's host:"),
		command('witness hub token add --kind member --name NAME'),
	);
}

/** @param {unknown} error */
function failure(error) {
	return emptyState(
		'This cannot be shown',
		messageOf(error),
		element(
			'div',
			{ class: 'actions' },
			element('button', { click: () => go() }, 'Try again'),
			link(placeOf('deploys'), 'Go to Deploys'),
		),
	);
}

/** @param {AbortSignal} signal */
async function load(signal) {
	const { name, params } = currentPlace(),
		entry = VIEWS.find(each => each.name === name);
	/** @type {View | undefined} */
	let view;

	try {
		const [me, { links }] = await Promise.all([get({ signal }, 'whoami'), get({ signal }, 'links')]);

		view = { params, signal, me, links, pinned: {} };
		if (!entry) throw new Error('there is no such view');
		return { view, entry, content: await entry.show(view) };
	} catch (error) {
		return error instanceof HubError && error.status === 401
			? { content: [signIn()] }
			: { view, entry, content: [failure(error)] };
	}
}

/** The old view stays, dimmed, until the new one is ready. */
async function show() {
	showing.abort();
	showing = new AbortController();
	main.ariaBusy = 'true';

	const { signal } = showing,
		{ view, entry, content } = await load(signal);

	if (signal.aborted) return;

	const name = entry?.name ?? '',
		isSame = name === shownName,
		focused = document.activeElement?.getAttribute('name');
	const scrolled = isSame ? scrollY : 0;

	shownName = name;
	document.title = [view && currentPlace().params.get('service'), entry?.title, 'Witness']
		.filter(Boolean)
		.join(' · ');
	fillMasthead(view, entry?.under ?? name);
	fill(main, ...content).ariaBusy = 'false';

	const control = document.getElementsByName(!view ? 'token' : (isSame && focused) || '')[0];
	const panel = main.querySelector('aside');

	(control ?? (panel && !panel.hidden ? panel : main)).focus({ preventScroll: true });
	scrollTo(0, scrolled);
}

document.body.append(masthead, main);
addEventListener('hashchange', show);
listenForSearchKey();
show();
