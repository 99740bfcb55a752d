import { type AgentDefinition, type Ceiling, findAgent, type ModelSettings } from '../../core/agent.js';
import type { Limits } from '../../core/limits/limits.js';
import type { Grant } from '../../core/public-data.js';
import { quote } from '../../core/text/text.js';
import type { AgentFields } from './agent-file.js';
import type { AgentDraft } from './agent-sources.js';
import type { Loading } from './loading.js';
import type { McpServers } from './mcp-servers.js';
import type { ChooseModel, ModelChoice } from './models.js';
import { readCeiling, readGrants } from './permissions.js';
import { alternatives } from './place.js';
import { selectTools, type ToolSelection } from './tool-selection.js';

export type LoadedAgent = AgentDefinition & Pick<ToolSelection, 'tools' | 'disallowedTools'>;

/** The parts of the configuration that all agents use. */
export interface SharedConfig {
  chooseModel: ChooseModel;
  known: { tools: string[]; builtIn: string[]; agents: string[] };
  servers: McpServers;
  limits: Limits;
  grants: Grant[];
  ceiling: Ceiling | undefined;
}

/** Fills in every default, and checks every name that an agent refers to. */
export function resolveAgents(drafts: AgentDraft[], shared: SharedConfig, loading: Loading): LoadedAgent[] {
  const runnable = withModels(drafts, shared.chooseModel, loading);
  const { known, limits } = shared;

  return runnable.map(({ draft, choice: { provider, model } }) => {
    const { name, fields } = draft;
    const { delegates, ...tools } = selectTools(draft, known, shared.servers);
    const children = delegates.flatMap(({ name: written, key }) => {
      const child = findAgent(drafts, written);
      if (!child) {
        draft
          .placeOf(key)
          .error(`no agent is named ${quote(written)}. ${alternatives(written, known.agents)}`);
      }
      return child && runnable.some((other) => other.draft === child) ? [child.name] : [];
    });
    return {
      name,
      description: fields.description ?? '',
      instructions: fields.instructions ?? '',
      provider,
      model,
      settings: settingsOf(fields),
      callers: fields.callers ?? null,
      delegates: [...new Set(children)],
      share_in: readCeiling(fields.shareIn, draft.placeOf('shareIn'), limits) ?? shared.ceiling ?? null,
      grants: [...readGrants(fields.grants ?? [], draft.placeOf('grants'), known), ...shared.grants].filter(
        ({ agent }) => agent === undefined || agent === name,
      ),
      max_turns: fields.maxTurns ?? limits.maxTurns,
      token_budget: fields.tokenBudget ?? limits.tokenBudget,
      ...(fields.costBudgetUsd !== undefined && { cost_budget_usd: fields.costBudgetUsd }),
      timeout_seconds: fields.timeoutSeconds ?? limits.timeoutSeconds,
      compaction: fields.compaction ?? true,
      ...tools,
    };
  });
}

/**
 * Chooses each agent's model. An agent file whose model is unavailable is left out, provided that another agent can
 * run.
 */
function withModels(
  drafts: AgentDraft[],
  chooseModel: ChooseModel,
  loading: Loading,
): { draft: AgentDraft; choice: ModelChoice }[] {
  const all = drafts.map((draft) => ({
    draft,
    choice: chooseModel(draft.fields.model, draft.placeOf('model')),
  }));
  const someCanRun = all.some(({ choice }) => (choice.mistake ?? choice.needs) === undefined);

  return all.filter(({ draft, choice: { mistake, needs } }) => {
    const fault = mistake ?? needs;
    if (fault === undefined) return true;
    const place = draft.placeOf('model');
    const isInline = draft.isInline('model');
    if (!isInline && (draft.fields.model ?? 'inherit') !== 'inherit' && someCanRun) {
      place.warn(`the agent ${quote(draft.name)} cannot run, so a worker leaves it out: ${fault}`);
      return !loading.requireModel;
    }
    if (mistake === undefined) loading.reportMissing(fault);
    else if (isInline) place.error(mistake);
    else loading.reportMissing(`${place.label}: ${mistake}`);
    return true;
  });
}

function settingsOf({ temperature, maxOutputTokens, providerOptions }: AgentFields): ModelSettings {
  return {
    ...(temperature !== undefined && { temperature }),
    ...(maxOutputTokens !== undefined && { max_output_tokens: maxOutputTokens }),
    ...(providerOptions !== undefined && { provider_options: providerOptions }),
  };
}
