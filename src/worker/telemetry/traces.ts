import type { Attributes } from '@opentelemetry/api';
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { describe } from '../../client/located.js';
import { messageOf } from '../../core/errors.js';
import { log } from '../runtime.js';
import type { Observer, Subject } from './observer.js';
import { spanContent } from './span-content.js';
import { openSpanWriter } from './span-writer.js';
import { agentSpan, chatSpan, type SpanData, toolSpan, traceIdOf } from './spans.js';
import type { TraceSettings } from './trace-settings.js';

export interface Traces extends Observer {
  close(): Promise<void>;
}

/** One trace for each tree of delegations, whose ID is the root's UUID. */
export async function openTraces(
  settings: TraceSettings,
  client: Client,
  redact: (text: string) => string,
): Promise<Traces> {
  const writer = await openSpanWriter(settings.protocol);
  const content = settings.content ? spanContent(redact) : undefined;
  const unwritten = new Set<Promise<void>>();
  const roots = new LRUCache<string, string>({
    max: 10_000,
    fetchMethod: async (id) =>
      (await describe(client, id))?.workflowExecutionInfo?.rootExecution?.workflowId ?? id,
  });

  /** An activity knows only the parent, so for a grandchild Temporal is asked. */
  async function rootOf({ rootId, journal: { delegation_id, request } }: Subject): Promise<string> {
    const { parent } = request;
    if (rootId !== undefined || !parent) return rootId ?? delegation_id;
    return parent.depth === 1 ? parent.delegation_id : roots.forceFetch(parent.delegation_id);
  }

  function write(subject: Subject, span: SpanData, more: Attributes | undefined): void {
    const { delegation_id } = subject.journal;
    const writing = rootOf(subject)
      .then((root) => writer.write(traceIdOf(root), { ...span, attributes: { ...span.attributes, ...more } }))
      .catch((error: unknown) =>
        log('WARN', 'A span was dropped', { delegation_id, error: messageOf(error) }),
      )
      .finally(() => unwritten.delete(writing));
    unwritten.add(writing);
  }

  return {
    modelCalled: (subject, attempt) =>
      write(subject, chatSpan(subject, attempt), content?.chat(subject.journal, attempt)),
    toolCalled: (subject, call) => write(subject, toolSpan(subject, call), content?.tool(call)),
    ended: (subject, ending) =>
      write(subject, agentSpan(subject, ending), content?.agent(subject.journal, ending)),
    async close() {
      await Promise.all(unwritten);
      await writer.close();
    },
  };
}
