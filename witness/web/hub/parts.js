// The small pieces that views are made of.
import { element, fill } from '../dom.js';
import { HubError } from './api.js';
import { go } from './place.js';

const POLL_MS = 1500;
const COPIED_MS = 1500;

/** @param {unknown} error */
export function messageOf(error) {
	const text = error instanceof Error ? error.message : String(error);

	return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

/** @param {string} href @param {Child[]} children */
export function link(href, ...children) {
	return element('a', { href }, ...children);
}

/** A link to another system. @param {string | undefined} href @param {string} text */
export function outsideLink(href, text) {
	return href && element('a', { href, target: '_blank', rel: 'noreferrer', class: 'outside' }, text);
}

/** @param {Child[]} children */
export function hint(...children) {
	return element('p', { class: 'hint' }, ...children);
}

/** @param {string} title @param {Child[]} children */
export function section(title, ...children) {
	return element('section', { class: 'part' }, element('h2', {}, title), ...children);
}

/** The words that a view opens with. @param {Child[]} headline @param {Child[]} children */
export function answer(headline, ...children) {
	return element('section', { class: 'answer' }, element('h1', {}, ...headline), ...children);
}

/** Says what is missing, and what to do about it. @param {string} title @param {Child[]} children */
export function emptyState(title, ...children) {
	return element(
		'section',
		{ class: 'empty' },
		element('h2', {}, title),
		...children.map(child => (typeof child === 'string' ? element('p', {}, child) : child)),
	);
}

/** The clipboard is closed to a page on plain HTTP, which gets the text to copy by hand. @param {string} text */
async function copy(text) {
	try {
		await navigator.clipboard.writeText(text);
		return true;
	} catch {
		const box = element('textarea', { readonly: true, rows: 8, 'aria-label': 'Text to copy' }, text);
		const dialog = element(
			'dialog',
			{ close: () => dialog.remove() },
			element('p', {}, 'Copy this:'),
			box,
			element('button', { click: () => dialog.close() }, 'Close'),
		);

		document.body.appendChild(dialog).showModal();
		box.select();
		return false;
	}
}

/** @param {string} label @param {() => string} text */
export function copyButton(label, text) {
	const button = element('button', { type: 'button', 'aria-live': 'polite' }, label);

	button.addEventListener('click', async () => {
		if (!(await copy(text()))) return;
		button.textContent = 'Copied';
		setTimeout(() => fill(button, label), COPIED_MS);
	});
	return button;
}

/** @param {string[]} lines */
export function command(...lines) {
	return element(
		'div',
		{ class: 'command' },
		element('pre', { tabindex: 0 }, lines.join('\n')),
		copyButton('Copy', () => lines.join('\n')),
	);
}

/** @param {string} label @param {Parameters<typeof element>[1]} attributes */
export function field(label, attributes) {
	return element(
		'label',
		{ class: 'field' },
		label,
		element('input', { autocomplete: 'off', spellcheck: 'false', ...attributes }),
	);
}

/**
 * @param {string} label @param {string} name
 * @param {[value: string, text: string][]} options
 * @param {string | null} chosen
 * @param {(value: string) => void} [onChoose]
 */
export function choice(label, name, options, chosen, onChoose) {
	return element(
		'label',
		{ class: 'field' },
		label,
		element(
			'select',
			{ name, change: event => onChoose?.(event.target.value) },
			...options.map(([value, text]) => element('option', { value, selected: value === chosen }, text)),
		),
	);
}

/** Options that are their own text. @param {string[]} values @returns {[string, string][]} */
export function plain(values) {
	return values.map(value => [value, value]);
}

/**
 * A form that shows the hub's refusal beside its fields, and keeps what was typed.
 * @param {string} label of its button
 * @param {(values: Record<string, string>) => Promise<Child | void>} onSubmit may give something to show
 * @param {Child[]} fields
 */
export function form(label, onSubmit, ...fields) {
	const outcome = element('output'),
		button = element('button', { class: fields.length > 0 && 'primary' }, label);
	const node = element('form', {}, ...fields, button, outcome);

	node.addEventListener('submit', async event => {
		event.preventDefault();
		if (node.ariaBusy === 'true') return;
		node.ariaBusy = 'true';
		try {
			const values = [...new FormData(node)].map(([name, value]) => [name, String(value).trim()]);

			fill(outcome, (await onSubmit(Object.fromEntries(values))) ?? null);
		} catch (error) {
			fill(outcome, element('span', { class: 'refusal', role: 'alert' }, messageOf(error)));
		}
		node.ariaBusy = 'false';
	});
	return node;
}

/** A button that asks first. @param {string} label @param {string} question @param {() => Promise<unknown>} act */
export function carefulButton(label, question, act) {
	return form(label, async () => {
		if (confirm(question)) await act().then(() => go());
	});
}

/** In a narrow window each row becomes a card, whose cells need their headings. @param {string[]} headings */
export function rowMaker(headings) {
	return (/** @type {(Child | Child[])[]} */ cells) =>
		element('tr', {}, ...cells.map((cell, i) => element('td', { 'data-heading': headings[i] }, ...[cell].flat())));
}

/** @param {string[]} headings @param {(Child | Child[])[][]} rows */
export function listing(headings, rows) {
	return element(
		'table',
		{ class: 'listing' },
		element('thead', {}, element('tr', {}, ...headings.map(text => element('th', { scope: 'col' }, text)))),
		element('tbody', {}, ...rows.map(rowMaker(headings))),
	);
}

/** @param {number} share */
export function meter(share) {
	const bar = element('span');

	bar.style.width = `${100 * share}%`;
	return element('span', { class: 'meter', 'aria-hidden': 'true' }, bar);
}

/** Fills in a part that should not hold up, or bring down, the rest of a view. @param {Promise<Child>} content */
export function later(content) {
	const slot = element('div', { 'aria-busy': 'true' }, hint('Loading…'));

	content.catch(error => hint(messageOf(error))).then(child => fill(slot, child).removeAttribute('aria-busy'));
	return slot;
}

/**
 * Calls `refresh` again and again while the view is shown. The element that it gives says when that fails.
 * @param {View} view @param {() => Promise<void>} refresh
 */
export function keepFresh(view, refresh) {
	const status = element('output', { class: 'refusal' });
	const step = async () => {
		if (view.signal.aborted) return;
		try {
			if (!document.hidden) await refresh();
			fill(status);
		} catch (error) {
			if (error instanceof HubError && error.status === 401) return go();
			fill(status, `${messageOf(error)} What is shown may be out of date.`);
		}
		setTimeout(step, POLL_MS);
	};

	setTimeout(step, POLL_MS);
	return status;
}
