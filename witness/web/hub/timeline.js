import { element, fill } from '../dom.js';
import { get } from './api.js';
import { spanText, timeText } from './words.js';

const BARS_MAX = 120;
const UPLOADS_PER_BAR = [1, 2, 4, 8, 20, 40, 120, 240, 480, 1440, 5760];
const USUAL_WINDOW_SEC = 15;
const MARK_GAP_MIN = 0.08;

/** @typedef {{time: number, label: string, href: string}} Mark */

/** A whole number of uploads' windows, or neighbouring bars would hold different numbers of them.
 * @param {View} view @param {Samples} samples */
export async function chooseStep(view, samples) {
	/** @type {{uploads: Upload[]}} */
	const { uploads } = await get(view, 'profiles/uploads', { ...samples, limit: 1 });
	const window = 1000 * Math.max(Math.round(uploads[0]?.duration_sec || USUAL_WINDOW_SEC), 1);
	const fewest = (samples.end - samples.start) / BARS_MAX / window;

	return window * (UPLOADS_PER_BAR.find(count => count >= fewest) ?? Math.ceil(fewest));
}

/** The sum and the number of uploads of each step. One without uploads is left out.
 * @param {View} view @param {Samples} samples @param {number} step @param {string} [name] of a function */
export async function loadSteps(view, samples, step, name) {
	/** @type {{lines: Line[]}} */
	const { lines } = await get(view, 'page/timeline', { ...samples, start: samples.start - 1, step, function: name });

	return new Map(
		(lines[0]?.points ?? []).map(([end, sum, uploads]) => [
			Math.max(Math.round((end - samples.start) / step) - 1, 0),
			{ sum, uploads },
		]),
	);
}

/** Bars over time. With `onSelect`, a stretch can be dragged over or chosen with the keyboard. */
export class Timeline {
	/**
	 * @param {object} plot
	 * @param {Samples} plot.samples
	 * @param {number} plot.step
	 * @param {Map<number, number>} plot.values by step
	 * @param {(value: number) => string} plot.format
	 * @param {Mark[]} [plot.marks]
	 * @param {(start: number, end: number) => void} [plot.onSelect]
	 */
	constructor({ samples: { start, end }, step, values, format, marks = [], onSelect }) {
		const peak = Math.max(...values.values(), 0);

		this.plot = { start, step, values, format, onSelect };
		this.count = Math.floor((end - start) / step) + 1;
		this.anchor = this.cursor = this.count - 1;
		this.isDragging = false;
		this.rest = `Peak ${format(peak)}.${onSelect ? ' Drag to look at a stretch of time.' : ''}`;
		this.readout = element('output', { class: 'hint' }, this.rest);
		this.band = element('div', { class: 'band', hidden: true });
		this.area = element(
			'div',
			{
				class: 'bars',
				tabindex: 0,
				role: 'application',
				'aria-label': `Timeline. Arrow keys move${onSelect ? ', Shift widens, and Enter selects' : ''}.`,
				pointerdown: event => this.press(event),
				pointermove: event => this.point(this.stepAt(event), this.isDragging),
				pointerup: () => this.isDragging && this.select(),
				pointercancel: () => this.leave(),
				pointerleave: () => this.leave(),
				blur: () => this.leave(),
				keydown: event => this.onKey(event),
			},
			...Array.from({ length: this.count }, (_, index) => bar(values.get(index), peak)),
			this.band,
		);
		this.element = element(
			'div',
			{ class: 'timeline' },
			this.readout,
			this.marks(marks),
			this.area,
			element(
				'div',
				{ class: 'ticks hint' },
				...[0, 0.5, 1].map(part =>
					element('span', {}, timeText(start + part * this.count * step, step < 15000)),
				),
			),
		);
	}

	/** @param {Mark[]} marks by time */
	marks(marks) {
		const places = marks.map(({ time }) => (time - this.plot.start) / this.plot.step / this.count);

		return (
			marks.length > 0 &&
			element(
				'div',
				{ class: 'marks' },
				...marks.map(({ time, label, href }, i) => {
					const title = `${label} was deployed at ${timeText(time)}. Compare before and after.`;
					const isCrowded = places[i + 1] - places[i] < MARK_GAP_MIN,
						isLate = places[i] > 0.85;
					const mark = element(
						'a',
						{ href, title, 'aria-label': title, class: isLate && 'late' },
						isCrowded ? '◆' : label,
					);

					mark.style[isLate ? 'right' : 'left'] = `${100 * (isLate ? 1 - places[i] : places[i])}%`;
					return mark;
				}),
			)
		);
	}

	/** @param {PointerEvent} event @returns {number} */
	stepAt({ clientX }) {
		const { left, width } = this.area.getBoundingClientRect();

		return Math.floor(((clientX - left) / width) * this.count);
	}

	/** The first and the last millisecond of what is pointed at. */
	stretch() {
		const { start, step } = this.plot,
			{ anchor, cursor } = this;

		return [start + Math.min(anchor, cursor) * step, start + (Math.max(anchor, cursor) + 1) * step - 1];
	}

	/** @param {number} index @param {boolean} widens */
	point(index, widens) {
		this.cursor = Math.max(Math.min(index, this.count - 1), 0);
		this.anchor = widens ? this.anchor : this.cursor;

		const [first, last] = this.stretch(),
			value = this.plot.values.get(this.cursor);
		const amount = value === undefined ? ': no uploads' : `: ${this.plot.format(value)}`;

		this.band.hidden = false;
		this.band.style.left = `${(100 * Math.min(this.anchor, this.cursor)) / this.count}%`;
		this.band.style.width = `${(100 * (Math.abs(this.anchor - this.cursor) + 1)) / this.count}%`;
		fill(this.readout, spanText(first, last + 1), this.anchor === this.cursor && amount);
	}

	/** @param {PointerEvent} event */
	press(event) {
		this.point(this.stepAt(event), false);
		this.isDragging = Boolean(this.plot.onSelect) && event.button === 0;
		this.area.setPointerCapture(event.pointerId);
	}

	select() {
		const [first, last] = this.stretch();

		this.isDragging = false;
		this.plot.onSelect?.(first, last);
	}

	leave() {
		this.isDragging = false;
		this.band.hidden = true;
		fill(this.readout, this.rest);
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		const index = { ArrowLeft: this.cursor - 1, ArrowRight: this.cursor + 1, Home: 0, End: this.count }[event.key];

		if (event.key === 'Enter') {
			this.select();
		} else if (index !== undefined && !event.altKey && !event.metaKey) {
			event.preventDefault();
			this.point(index, event.shiftKey);
		}
	}
}

/** A step that was not measured has no bar, and one that was zero has a thin one.
 * @param {number | undefined} value @param {number} peak */
function bar(value, peak) {
	const node = element('span', { class: value !== undefined && 'measured' });

	node.style.height = `${(100 * (value ?? 0)) / (peak || 1)}%`;
	return node;
}
