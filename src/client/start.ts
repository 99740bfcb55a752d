import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { toAsk } from '../core/arguments/ask.js';
import { readDelegationId } from '../core/arguments/delegation-id.js';
import { tenantLane } from '../core/decisions/lanes.js';
import { DelegateError, type Refusal, TooLargeError } from '../core/errors.js';
import { toDelegation } from '../core/fold/delegation.js';
import { DAY_SECONDS, DEFAULT_LIMITS, PAYLOAD_BYTES } from '../core/limits/limits.js';
import { whyTooLarge } from '../core/limits/size-limits.js';
import { type DelegateCall, delegateCallSchema, type Delegation, type Grant } from '../core/public-data.js';
import { FIRST_FORMAT } from '../core/stored/format.js';
import { MEMO_KEY, toMemo } from '../core/stored/memo.js';
import { DELEGATION_WORKFLOW, INHERIT_SIGNAL, SEARCH_ATTRIBUTES } from '../core/stored/names.js';
import { type DelegationRequest, formatOfGating } from '../core/stored/request.js';
import { isObject, type Json } from '../core/text/json.js';
import { jsonBytes, quote } from '../core/text/text.js';
import { workflowDetails, workflowSummary } from '../core/text/ui-labels.js';
import { rpc, unlessMissing } from '../temporal/rpc.js';
import { type Admission, admit } from './admit.js';
import { describeIssues, type HostOptions, parseDelegateOptions } from './arguments.js';
import { type Caller, requireChat } from './caller.js';
import type { StartChecks } from './chat-access.js';
import { deriveId } from './derive-id.js';
import { find } from './find.js';
import { firstRow, locate, type Located } from './located.js';
import { readDelegation } from './read.js';

/**
 * Starts a delegation. A mistake in the host's options throws. A mistake in the call is the model's, and is stored
 * as a refusal.
 */
export async function start(
  caller: Caller,
  sent: unknown,
  options: unknown,
  checks: StartChecks,
): Promise<Delegation> {
  requireChat(caller);
  const host = parseDelegateOptions(options);
  await checkGrants(host.grants);
  const { call, refusal = checks.refusal } = readCall(sent, checks);
  const ask = toAsk(call);
  const tooLarge = whyTooLarge(ask, DEFAULT_LIMITS);
  if (tooLarge !== undefined) throw new TooLargeError(tooLarge);

  const { continues } = call;
  const { turnId, toolCallId, workspace } = host;
  const { idempotency } = checks;
  const identity = idempotency
    ? { turnId: idempotency.key, toolCallId: undefined, call: null }
    : { turnId, toolCallId, call: { ...ask, continues, refusal } };
  const id = deriveId({ chatKey: caller.keys.chat, ...identity }, caller.idSecret);
  // A retry must work even if the predecessor has expired since. Only a queued delegation can still be missing
  // inherited chunks.
  const earlier = identity.turnId && continues !== undefined ? await locate(caller.client, id) : undefined;
  if (earlier) requireSameCall(earlier, checks);
  if (earlier && earlier.row.status !== 'queued') return readDelegation(caller.client, earlier);

  const againstRoster = checks.againstRoster ?? false;
  const admission = refusal
    ? { refused: { refusal } }
    : await admit(caller, { ask, continues, workspace, againstRoster });
  const meant_to_continue = admission.refused && continuesIn(sent);
  const awaited = checks.awaited === true || undefined;
  const request = { ...ask, ...hostPart(caller, id, host, admission), awaited, meant_to_continue };
  if (jsonBytes(request) > PAYLOAD_BYTES) {
    throw new TooLargeError(`The call is over the limit of ${PAYLOAD_BYTES} bytes as JSON. Shorten it.`);
  }

  const isNew = await startWorkflow(caller, id, request, idempotency?.fingerprint);
  if (!isNew && idempotency) requireSameCall(await find(caller, id, 'act'), checks);
  await sendChunks(caller, id, admission.inheritance?.chunks ?? []);
  if (!isNew) return readDelegation(caller.client, await find(caller, id, 'act'));
  return toDelegation({ delegation_id: id, request, entries: [], cancel_requested: false });
}

function requireSameCall({ memo, row }: Located, { idempotency }: StartChecks): void {
  if (memo.fingerprint === idempotency?.fingerprint) return;
  throw new DelegateError(
    'conflict',
    `This idempotency key started delegation ${row.delegation_id}, with another call, other options or other files. Nothing new was started. Repeat that request exactly, or use a new key.`,
  );
}

/**
 * Parses the call. If it is malformed, returns a refusal together with the readable parts, which go into the record.
 */
function readCall(sent: unknown, checks: StartChecks): { call: DelegateCall; refusal?: Refusal } {
  const given = Object.fromEntries(
    Object.entries(isObject(sent) ? sent : {}).filter(([, value]) => value != null),
  );
  const parsed = delegateCallSchema.safeParse(given);
  if (parsed.success) return { call: parsed.data };

  const text = (value: unknown): string => (typeof value === 'string' ? value : '');
  const call = {
    target_agent_id: text(given.target_agent_id),
    task: text(given.task),
    context: text(given.context),
  };
  const onlySchema = parsed.error.issues.every(({ path }) => path[0] === 'result_schema');
  const error_code = onlySchema ? 'invalid_schema' : 'malformed_call';
  return {
    call,
    refusal: checks.refusal ?? { error_code, error: `Invalid call. ${describeIssues(parsed.error)}` },
  };
}

/** Read from the call as it was sent, because a malformed call keeps only its target, task and context. */
function continuesIn(sent: unknown): string | undefined {
  return isObject(sent) && typeof sent.continues === 'string' ? readDelegationId(sent.continues) : undefined;
}

async function checkGrants(grants: Grant[]): Promise<void> {
  for (const { args_schema, grant_ref } of grants) {
    if (!args_schema) continue;
    const compiled = (await import('../json-schema/compile-schema.js')).compileSchema(args_schema);
    if ('error' in compiled) {
      throw new DelegateError(
        'invalid_argument',
        `The args_schema of grant ${quote(grant_ref)}: ${compiled.error}`,
      );
    }
  }
}

function hostPart(
  { scope, keys, bursts }: Caller,
  id: string,
  host: HostOptions,
  { refused, seed, inheritance }: Admission,
): Omit<DelegationRequest, 'target_agent_id' | 'task' | 'context'> {
  const { tenantId: tenant_id, agentId: agent_id, chatId: chat_id = '', sessionId: session_id } = scope;
  const gating = { grants: host.grants, attended: toAttended(host.attended) };
  return {
    // A worker of release 0.1 would not find files that have an owner, and would ignore a cost budget.
    format:
      (seed ?? inheritance?.predecessor.workspace ?? host.costBudgetUsd)
        ? 2
        : Math.max(inheritance?.format ?? FIRST_FORMAT, formatOfGating(gating)),
    created_at: new Date().toISOString(),
    scope: { tenant_id, agent_id, chat_id, session_id },
    keys,
    sub_agent_id: host.toolCallId === undefined || host.toolCallId === '' ? id : host.toolCallId,
    turn_id: host.turnId,
    tainted: host.tainted,
    ...gating,
    metadata: host.metadata as Record<string, Json>,
    notify: host.notify,
    deliver_all: host.deliverAll || undefined,
    in_burst: bursts.noteStart(keys.chat) || undefined,
    token_budget: host.tokenBudget,
    cost_budget_usd: host.costBudgetUsd,
    seed,
    owns_files: true,
    continues: inheritance?.predecessor,
    refused,
  };
}

function toAttended(attended: HostOptions['attended']): DelegationRequest['attended'] {
  if (!attended) return undefined;
  return { timeout_seconds: (attended === true ? undefined : attended.timeoutSeconds) ?? DAY_SECONDS };
}

/** Returns false if the same call has already been started. */
async function startWorkflow(
  caller: Caller,
  workflowId: string,
  request: DelegationRequest,
  fingerprint: string | undefined,
): Promise<boolean> {
  const { client, keys } = caller;
  const memo = { ...toMemo(request), fingerprint };
  const handle = await rpc(client, () =>
    client.workflow
      .start(DELEGATION_WORKFLOW, {
        workflowId,
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        taskQueue: caller.taskQueue,
        args: [request],
        memo: { [MEMO_KEY]: memo },
        typedSearchAttributes: [
          { key: { name: SEARCH_ATTRIBUTES.chat, type: 'KEYWORD' }, value: keys.chat },
          { key: { name: SEARCH_ATTRIBUTES.tenant, type: 'KEYWORD' }, value: keys.tenant },
        ],
        staticSummary: workflowSummary(request),
        staticDetails: workflowDetails(request),
        // Activities and children inherit it, so that one tenant's flood takes turns with the other tenants.
        priority: { fairnessKey: tenantLane(keys) },
      })
      .catch((error: unknown) => {
        if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
        throw error;
      }),
  );
  if (!handle) return false;
  caller.recentRows.started(
    {
      execution: { workflowId, runId: handle.firstExecutionRunId },
      memo,
      row: firstRow(workflowId, memo),
      open: true,
      time: Date.now() * 1000,
      nested: false,
      activities: [],
    },
    keys.tenant,
  );
  return true;
}

async function sendChunks({ client }: Caller, id: string, chunks: string[]): Promise<void> {
  const handle = client.workflow.getHandle(id);
  for (const [index, json] of chunks.entries()) {
    await unlessMissing(rpc(client, () => handle.signal(INHERIT_SIGNAL, { index, json })));
  }
}
