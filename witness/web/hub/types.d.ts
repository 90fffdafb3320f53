// What the hub's routes give. docs/api.md describes them.

type Query = Record<string, string | number | string[] | null | undefined>;

interface Identity { name: string; kind: string; tenant: { name: string; enabled: boolean } }
interface LinkPattern { kind: string; service: string; pattern: string; root: string }

/** One showing of a view. `signal` ends it, and `pinned` is what a copied link needs to show the same later. */
interface View { params: URLSearchParams; signal: AbortSignal; me: Identity; links: LinkPattern[]; pinned: Query }

interface CaptureFile {
	duration_sec?: number;
	probes?: { attached: number; requested: number; missing?: { name: string; reason: string }[] };
	overhead?: { spent_percent?: number };
	axes: Record<string, { state: string; reason?: string }>;
	notes?: string[];
}

interface CaptureRequest {
	request_id: string;
	workload: string;
	version: string;
	env: string;
	kind: string;
	duration_sec: number;
	warmup_sec: number;
	status: string;
	reason: string | null;
	requested_by: string;
	instance: string | null;
	requested_at: string;
	finished_at: string | null;
	baseline: string | null;
	verdict: string | null;
	headline: string | null;
	capture?: CaptureFile | null;
	diff?: Diff | null;
}

interface ProfileType { id: string; name: string; sample: string; unit: string; group: string; is_level: boolean }
interface Catalog { types: ProfileType[]; labels: string[]; values: string[] }
interface Spell { value: string; first_ms: number; last_ms: number }
interface Extent { uploads: number; first_ms: number; last_ms: number; runs: number }
interface Episode { summary: string; first_ms: number; last_ms: number }
interface Graph { about: Record<Side, Extent> & { diff: Diff | null; episode: Episode | null }; axes: AxisData[] }
interface Line { value: string; points: [endMs: number, sum: number, uploads: number][] }

interface Upload {
	id: string;
	time_ms: number;
	duration_sec: number;
	labels: Record<string, string>;
	types: string[];
	total?: number;
}

/** Samples of the profile store. */
type Samples = { type: string; selector: string; start: number; end: number };

/** What a drawn profile is of. `history` is where its functions can be followed over time. */
interface Subject { service: string; version: string; noun: string; about: string; history?: Samples; diff?: Diff | null }

interface Alert {
	id: string;
	function: string;
	type: string;
	selector: string;
	above_percent: number;
	window_sec: number;
	created_by: string;
	firing: boolean;
	percent: number | null;
	problem: string | null;
	checked_at: string | null;
}
