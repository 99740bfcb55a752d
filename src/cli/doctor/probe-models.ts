/** Calls the agents' models for real. It needs no Temporal server. */
import type { LanguageModelV3 } from '@ai-sdk/provider';
import type { ModelSettings } from '../../core/agent.js';
import { DelegateError, messageOf } from '../../core/errors.js';
import { LONGEST_TIMER_MS } from '../../core/limits/limits.js';
import type { Usage } from '../../core/public-data.js';
import { canonicalJson } from '../../core/text/json.js';
import { quote } from '../../core/text/text.js';
import { tokensOf } from '../../core/usage.js';
import type { LoadedConfig } from '../../worker/config/load-config.js';
import { modelSource } from '../../worker/providers.js';
import { type Check, check, ok, skipped } from './check.js';
import { Conversation } from './conversation.js';
import { PROBES } from './probes.js';

export interface ProbeFlags {
  tenant: string;
  timeout: number;
}

/** A model with one set of settings. A provider may accept one agent's settings and refuse another's. */
export interface Target {
  provider: string;
  model: string;
  settings: ModelSettings;
  agents: string[];
}

export interface ProbeCheck extends Check {
  usage: Usage;
  repairs: string[];
}

const NO_USAGE =
  'The provider reported no usage, so a token budget cannot be enforced. maxTurns and the timeout still apply.';

export function targetsOf({ agents, missing }: LoadedConfig): Target[] {
  if (agents.length === 0) {
    throw new DelegateError(
      'not_configured',
      'No agent is defined here, so there is no model to call. Run `delegate init`.',
    );
  }
  if (agents.some(({ provider }) => !provider)) throw new DelegateError('not_configured', missing.join('\n'));
  const targets = new Map<string, Target>();
  for (const { name, provider, model, settings } of agents) {
    const key = canonicalJson([provider, model, settings]);
    targets.set(key, { provider, model, settings, agents: [...(targets.get(key)?.agents ?? []), name] });
  }
  return [...targets.values()];
}

/** Yields each probe's outcome as it ends. If the first gets no reply at all, the others are skipped. */
export async function* probeModel(
  config: LoadedConfig,
  target: Target,
  { tenant, timeout }: ProbeFlags,
): AsyncGenerator<ProbeCheck> {
  const redact = (text: string): string => config.secrets.redact(text);
  const openModel = opener(config, target, tenant);
  let isReachable: boolean | undefined;
  for (const [name, probe] of Object.entries(PROBES)) {
    const limit = new AbortController();
    const late = new Error(`The probe did not end in ${timeout} s. Check the server, or raise --timeout.`);
    const timer = setTimeout(() => limit.abort(late), Math.min(timeout * 1000, LONGEST_TIMER_MS));
    const conversation = new Conversation(config, openModel, target.settings, limit.signal);

    const { status, messages } = await check(name, async () =>
      isReachable === false
        ? skipped('The model did not reply to the first probe.')
        : ok(await probe(conversation)),
    );
    clearTimeout(timer);
    isReachable ??= conversation.hasReplied;

    const { usage, repairs, warnings } = conversation;
    if (conversation.hasReplied && tokensOf(usage) === 0) warnings.add(NO_USAGE);
    yield {
      name,
      status: status === 'ok' && repairs.size + warnings.size > 0 ? 'warning' : status,
      messages: [...messages, ...warnings].map(redact),
      usage,
      repairs: [...repairs].map(redact),
    };
  }
}

/** As on a worker, a provider's factory is asked before each call. */
function opener(
  { providers, secrets }: LoadedConfig,
  { provider, model }: Target,
  tenantId: string,
): () => Promise<LanguageModelV3> {
  const source = modelSource(providers, secrets);
  const caller = { scope: { tenantId, agentId: 'default', chatId: 'default' }, metadata: {} };
  return () =>
    source(provider, model, caller).catch((cause: unknown) => {
      const entry = providers.get(provider);
      if (!entry || !('provider' in entry) || typeof entry.provider !== 'function') throw cause;
      const failure = `The provider could not be set up for the tenant ${quote(tenantId)}: ${messageOf(cause)}`;
      throw new Error(`${failure}\nName a tenant that it knows with --tenant.`, { cause });
    });
}
