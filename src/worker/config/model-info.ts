import type { ModelInfo } from '../../core/agent.js';
import { quote } from '../../core/text/text.js';
import { alternatives, checkFields, type Place } from './place.js';
import { MODEL_INFO } from './shapes.js';

/** The entries of `modelInfo`, by `provider/model` and with their stored names. */
export function readModelInfo(
  entries: Record<string, unknown>,
  providers: string[],
  place: Place,
): Map<string, ModelInfo> {
  const models = new Map<string, ModelInfo>();
  for (const [name, entry] of Object.entries(entries)) {
    const [, provider] = /^([^/]+)\/./.exec(name) ?? [];
    if (provider === undefined) {
      place.at(name).error('is not of the form provider/model, such as local/qwen3.');
    } else if (!providers.includes(provider)) {
      place.at(name).error(`unknown provider ${quote(provider)}. ${alternatives(provider, providers)}`);
    }
    const fields = Object.entries(checkFields(MODEL_INFO, entry, place.at(name)));
    models.set(name, Object.fromEntries(fields.map(([key, value]) => [snakeCase(key), value])));
  }
  return models;
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
