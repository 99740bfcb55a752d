import { quote } from '../../core/text/text.js';
import { alternatives, type Place } from './place.js';
import type { ProviderEntry } from './provider-entries.js';

const NO_MODEL =
  'No model is set. Set DELEGATE_MODEL to provider/model, or defaultModel in the configuration. ' +
  'For a hosted model: DELEGATE_MODEL=anthropic/<model> with ANTHROPIC_API_KEY, openai/<model> with OPENAI_API_KEY, ' +
  'or google/<model> with GOOGLE_GENERATIVE_AI_API_KEY. ' +
  'For an OpenAI-compatible server: DELEGATE_MODEL=local/<model> with DELEGATE_BASE_URL=http://127.0.0.1:11434/v1.';

/** Both names are `''` when no model is known. */
export interface ModelChoice {
  provider: string;
  model: string;
  /** What is wrong with the way that the model is written. */
  mistake?: string;
  /** What must be set before it can run. */
  needs?: string;
}

/** Gives the model for what an agent's `model` key says, or for its absence. */
export type ChooseModel = (written: string | undefined, place: Place) => ModelChoice;

const NONE = { provider: '', model: '' };

export function readModels(
  config: { defaultModel?: string; models?: Record<string, unknown> },
  providers: Map<string, ProviderEntry>,
  place: Place,
  env: NodeJS.ProcessEnv,
): ChooseModel {
  const reported = (choice: ModelChoice, at: Place): ModelChoice => {
    if (choice.mistake === undefined) return choice;
    at.error(choice.mistake);
    return NONE;
  };
  const aliases = new Map<string, ModelChoice>();
  for (const [alias, target] of Object.entries(config.models ?? {})) {
    if (target === undefined) continue;
    const choice =
      typeof target === 'string' ? parse(target, providers) : { ...NONE, mistake: 'expected a string.' };
    aliases.set(alias, reported(choice, place.at('models', alias)));
  }
  const find = (name: string): ModelChoice => aliases.get(name) ?? parse(name, providers);

  function readDefault(): ModelChoice {
    const configured = config.defaultModel?.trim();
    if (configured) return reported(find(configured), place.at('defaultModel'));
    const fromEnv = env.DELEGATE_MODEL?.trim();
    if (!fromEnv) return { ...NONE, needs: NO_MODEL };
    const choice = find(fromEnv);
    return choice.mistake === undefined ? choice : { ...NONE, needs: `DELEGATE_MODEL: ${choice.mistake}` };
  }
  const defaultChoice = readDefault();

  return (written, at) => {
    if (written === undefined || written === 'inherit') return defaultChoice;
    if (aliases.has(written) || written.includes('/')) return find(written);
    if (defaultChoice.model) {
      at.warn(
        `${quote(written)} has no entry under models, so the agent runs on ${defaultChoice.provider}/${defaultChoice.model}.`,
      );
    }
    return defaultChoice;
  };
}

function parse(name: string, providers: Map<string, ProviderEntry>): ModelChoice {
  const [, provider, model] = /^([^/]+)\/(.+)$/.exec(name.trim()) ?? [];
  if (!provider || !model) {
    return { ...NONE, mistake: `${quote(name)} is not of the form provider/model, such as local/qwen3.` };
  }
  const entry = providers.get(provider);
  if (!entry) {
    const advice = alternatives(provider, [...providers.keys()]);
    return { ...NONE, mistake: `unknown provider ${quote(provider)}. ${advice} Others go under providers.` };
  }
  if ('provider' in entry) return { provider, model };
  return { provider, model, needs: `The model ${quote(name)} cannot be used yet. ${entry.needs}` };
}
