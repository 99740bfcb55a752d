import {
  type AgentDefinition,
  type AgentProfile,
  findAgent,
  findTool,
  unknownTarget,
  usableBy,
} from '../core/agent.js';
import { prefixOf } from '../core/context/context.js';
import { hasPrice } from '../core/cost.js';
import { noPrice } from '../core/decisions/failures.js';
import { type Refusal } from '../core/errors.js';
import { type Limits, PAYLOAD_BYTES } from '../core/limits/limits.js';
import { whyTooLarge } from '../core/limits/size-limits.js';
import { FIRST_FORMAT } from '../core/stored/format.js';
import type { Fact, ResolvedAgent, RunLimits } from '../core/stored/journal.js';
import type { DelegationRequest } from '../core/stored/request.js';
import { jsonBytes, quote } from '../core/text/text.js';
import { invalidSchema } from '../json-schema/refuse-schema.js';
import { runSchemaTask } from '../json-schema/run-schema-task.js';
import { sha256 } from '../store/sha256.js';
import type { Deployment } from './deployment.js';
import { ASK_CALLER_TOOL, briefing, nestedDelegateTool, systemPrompt } from './prompts.js';
import { takeTicket } from './quota/take-ticket.js';
import type { Services } from './services.js';
import { type Seeded, startListing, takeFiles } from './take-files.js';

type Resolution = Extract<Fact, { type: 'resolved' | 'refused' }>;

/** Checks a request again on the worker, whatever the host has checked, and resolves the agent that will run it. */
export async function resolveAgent(
  services: Services,
  request: DelegationRequest,
): Promise<[Resolution, ...Seeded[]]> {
  const { deployment, rollout } = services;
  const resolution = await withTicket(services, request, await resolveHere(deployment, request));
  const code = resolution.type === 'refused' && !request.refused && resolution.refusal.error_code;
  if (code === 'unknown_target' || code === 'share_in_refused') {
    await rollout.leaveForNewerWorker(`the agent ${quote(request.target_agent_id)}`, (agents) => {
      const agent = findAgent(candidatesFor(request, agents), request.target_agent_id);
      return agent && [agent.name, agent.share_in];
    });
  }
  if (resolution.type === 'refused' || jsonBytes(resolution) <= PAYLOAD_BYTES) return [resolution];
  return [{ ...resolution, seeded_paths: [] }, await startListing(deployment.store, resolution.seeded_paths)];
}

/** This comes last, so that a request that is refused anyway never waits for a place. */
async function withTicket(
  services: Services,
  request: DelegationRequest,
  resolution: Resolution,
): Promise<Resolution> {
  if (resolution.type === 'refused') return resolution;
  const { name, provider, model } = resolution.agent;
  const ticket = await takeTicket(services, request, resolution.agent);
  if (!ticket) return resolution;
  return 'error_code' in ticket
    ? { type: 'refused', refusal: ticket, agent: { name, provider, model } }
    : { ...resolution, ticket, format: 2 };
}

function candidatesFor<Agent extends AgentProfile>(
  { scope, parent }: DelegationRequest,
  agents: Agent[],
): Agent[] {
  return usableBy(agents, scope.agent_id).filter(({ name }) => parent?.delegates.includes(name) ?? true);
}

async function resolveHere(deployment: Deployment, request: DelegationRequest): Promise<Resolution> {
  const usable = usableBy(deployment.agents, request.scope.agent_id);
  const candidates = candidatesFor(request, deployment.agents);
  const agent = findAgent(candidates, request.target_agent_id);
  const refuse = (refusal: Refusal): Resolution => {
    if (!agent || refusal.error_code === 'malformed_call' || refusal.error_code === 'unknown_target') {
      return { type: 'refused', refusal };
    }
    return {
      type: 'refused',
      refusal,
      agent: { name: agent.name, provider: agent.provider, model: agent.model },
    };
  };

  if (request.refused?.agent) return { type: 'refused', ...request.refused };
  if (request.refused) return refuse(request.refused.refusal);
  if (!agent) return refuse(unknownTarget(request.target_agent_id, candidates));
  const refusal = refuseOverLimit(request, deployment.limits) ?? (await refuseSchema(request));
  if (refusal) return refuse(refusal);
  const files = await takeFiles(deployment.store, request, agent.share_in);
  if ('error_code' in files) return refuse(files);

  const attended = request.attended !== undefined;
  const definition = await define(deployment, agent, usable, attended);
  const now = new Date();
  const limits = runLimits(deployment.limits, agent, request);
  const countsCost = limits.cost_budget_usd !== undefined;
  if (countsCost && !hasPrice(definition.model_info)) return refuse(noPrice(agent));
  const ownDeadline = now.getTime() + limits.timeout_seconds * 1000;
  const deadline = Math.min(ownDeadline, request.parent ? Date.parse(request.parent.deadline) : Infinity);
  const fixed = { ...definition, system: systemPrompt(agent, now, attended), limits };
  const prefixChanged =
    request.continues && request.continues.context?.prefix_hash !== sha256(prefixOf(fixed));
  const needsFormat2 =
    request.format > FIRST_FORMAT ||
    // A child takes leases on its parent's budget, which a 0.1 worker would not give back.
    request.parent !== undefined ||
    prefixChanged === true ||
    countsCost ||
    fixed.tools.some((tool) => tool.alone) ||
    fixed.grants.some(({ max_uses }) => max_uses !== undefined);
  const resolved: Resolution = {
    type: 'resolved',
    agent: fixed,
    briefing: briefing(request, files.seeded_paths),
    deadline: new Date(deadline).toISOString(),
    ...files,
    ...(prefixChanged && { prefix_changed: true }),
    ...(needsFormat2 && { format: 2 }),
  };
  if (jsonBytes({ ...resolved, seeded_paths: [] }) <= PAYLOAD_BYTES) return resolved;
  const error = `The instructions and tools together are over the limit of ${PAYLOAD_BYTES} bytes. Shorten the instructions, or give the agent fewer tools.`;
  return refuse({ error_code: 'limit_exceeded', error });
}

function refuseOverLimit(request: DelegationRequest, limits: Limits): Refusal | undefined {
  const tooDeep = (request.parent?.depth ?? 0) > limits.maxDepth;
  const error = tooDeep
    ? `Delegations may nest ${limits.maxDepth} deep, and no further. Do the task yourself.`
    : whyTooLarge(request, limits);
  return error === undefined ? undefined : { error_code: 'limit_exceeded', error };
}

async function refuseSchema({
  result_schema: schema,
  scope,
}: DelegationRequest): Promise<Refusal | undefined> {
  const error = schema && (await runSchemaTask({ schema }, { tenantId: scope.tenant_id })).error;
  return error ? invalidSchema(error) : undefined;
}

async function define(
  deployment: Deployment,
  { name, provider, model, settings, instructions, delegates, grants, compaction }: AgentDefinition,
  usable: AgentDefinition[],
  attended: boolean,
): Promise<Omit<ResolvedAgent, 'system' | 'limits'>> {
  const below = usable.filter((agent) => delegates.includes(agent.name));
  const tools = [
    ...(await deployment.toolsOf(name)),
    ...(delegates.length > 0 ? [nestedDelegateTool(below)] : []),
  ];
  // Release 0.1 let an operator's own tool have this name.
  if (attended && !findTool(tools, ASK_CALLER_TOOL.name)) tools.push(ASK_CALLER_TOOL);
  return {
    name,
    provider,
    model,
    settings,
    instructions_hash: sha256(instructions),
    tools,
    delegates,
    grants,
    ...(!compaction && { compaction }),
    model_info: await deployment.modelInfo(provider, model),
  };
}

/** A request may lower the agent's limits, never raise them. */
function runLimits(limits: Limits, agent: AgentDefinition, request: DelegationRequest): RunLimits {
  const costBudget = Math.min(agent.cost_budget_usd ?? Infinity, request.cost_budget_usd ?? Infinity);
  return {
    max_turns: agent.max_turns,
    token_budget: Math.min(agent.token_budget, request.token_budget ?? Infinity),
    ...(costBudget < Infinity && { cost_budget_usd: costBudget }),
    timeout_seconds: Math.min(agent.timeout_seconds, request.timeout_seconds ?? Infinity),
    tool_calls_per_reply: limits.toolCallsPerReply,
    tool_result_bytes: limits.toolResultBytes,
    args_json_bytes: limits.argsJsonBytes,
    max_files: limits.maxFiles,
    max_bytes: limits.maxBytes,
    max_delegations_per_tree: limits.maxDelegationsPerTree,
    heartbeat_timeout_seconds: limits.heartbeatTimeoutSeconds,
    history_bytes: limits.historyBytes,
    history_events: limits.historyEvents,
  };
}
