import {
  type LanguageModelV3,
  type LanguageModelV3CallOptions,
  type LanguageModelV3FinishReason,
  type LanguageModelV3Message,
  type LanguageModelV3StreamPart,
  type LanguageModelV3ToolCall,
  type LanguageModelV3ToolResultOutput,
  type LanguageModelV3Usage,
  NoSuchModelError,
  type ProviderV3,
} from '@ai-sdk/provider';
import { messageOf } from '../core/errors.js';
import type { Message, ReplyPart } from '../core/stored/message.js';
import {
  describeRequest,
  fillReply,
  type FullReply,
  type Script,
  type ScriptedReply,
  type ScriptedRequest,
} from './script.js';

export type { ScriptedReply, ScriptedRequest };

type Part =
  | Exclude<LanguageModelV3Message['content'], string>[number]
  | Extract<LanguageModelV3ToolResultOutput, { type: 'content' }>['value'][number];

/** An AI SDK provider that answers to any model name. */
export interface ScriptedModel extends ProviderV3 {
  /** Every request that this process has received, oldest first. */
  readonly requests: ScriptedRequest[];
}

/**
 * A model that says what a script tells it to. A list is indexed by the request's step, not by a counter, so
 * it stays right across retries and processes. A script that throws or runs out fails the call, with no retry.
 */
export function scriptedModel(script: Script): ScriptedModel {
  const requests: ScriptedRequest[] = [];

  async function answer(model: string, options: LanguageModelV3CallOptions): Promise<FullReply> {
    const request = toRequest(model, options);
    requests.push(request);
    return fillReply(await play(script, request), request);
  }

  return {
    specificationVersion: 'v3',
    requests,
    languageModel: (modelId): LanguageModelV3 => ({
      specificationVersion: 'v3',
      provider: 'scripted',
      modelId,
      supportedUrls: {},
      async doGenerate(options) {
        const reply = await answer(modelId, options);
        const text = reply.text ? [{ type: 'text' as const, text: reply.text }] : [];
        return { content: [...text, ...toolCalls(reply)], ...ending(reply), warnings: [] };
      },
      async doStream(options) {
        return { stream: toStream(await answer(modelId, options)) };
      },
    }),
    embeddingModel(modelId) {
      throw new NoSuchModelError({ modelId, modelType: 'embeddingModel' });
    },
    imageModel(modelId) {
      throw new NoSuchModelError({ modelId, modelType: 'imageModel' });
    },
  };
}

async function play(script: Script, request: ScriptedRequest): Promise<ScriptedReply> {
  let reply: ScriptedReply | undefined;
  try {
    reply = Array.isArray(script) ? script[request.step - 1] : await script(request);
  } catch (cause) {
    request.signal.throwIfAborted();
    throw new Error(`The script threw at step ${request.step}: ${messageOf(cause)}`, { cause });
  }
  if (reply === undefined) throw new Error(`The script has no reply for step ${request.step}. Add one.`);
  return reply;
}

function toRequest(model: string, options: LanguageModelV3CallOptions): ScriptedRequest {
  return {
    ...describeRequest({
      model,
      messages: options.prompt.flatMap(toMessages),
      images: options.prompt.flatMap(imagesIn),
      tools: options.tools?.map((tool) => tool.name) ?? [],
      toolChoice: options.toolChoice?.type === 'none' ? 'none' : 'auto',
    }),
    signal: options.abortSignal ?? new AbortController().signal,
  };
}

function toMessages({ role, content }: LanguageModelV3Message): Message[] {
  switch (role) {
    case 'system':
      return [{ role, text: content }];
    case 'user':
      return [{ role, text: content.map((part) => (part.type === 'text' ? part.text : '')).join('') }];
    case 'assistant': {
      const parts = content.flatMap((part): ReplyPart[] => {
        if (part.type === 'text' || part.type === 'reasoning') return [{ type: part.type, text: part.text }];
        if (part.type !== 'tool-call') return [];
        const args_json = JSON.stringify(part.input);
        return [{ type: 'tool_call', call_id: part.toolCallId, tool: part.toolName, args_json }];
      });
      return [{ role, parts }];
    }
    case 'tool':
      return content
        .filter((part) => part.type === 'tool-result')
        .map((part) => ({ role, call_id: part.toolCallId, tool: part.toolName, ...readOutput(part.output) }));
  }
}

function imagesIn({ role, content }: LanguageModelV3Message): NonNullable<ScriptedRequest['images']> {
  if (role !== 'user' && role !== 'tool') return [];
  return content
    .flatMap((part): Part[] =>
      part.type === 'tool-result' && part.output.type === 'content' ? part.output.value : [part],
    )
    .flatMap((part) =>
      (part.type === 'file' || part.type === 'image-data') && typeof part.data === 'string'
        ? [{ mimeType: part.mediaType, data: part.data }]
        : [],
    );
}

function readOutput(output: LanguageModelV3ToolResultOutput): { text: string; is_error: boolean } {
  if (output.type === 'execution-denied') return { text: output.reason ?? '', is_error: true };
  if (output.type === 'content') {
    return {
      text: output.value.map((part) => (part.type === 'text' ? part.text : '')).join(''),
      is_error: false,
    };
  }
  const text = typeof output.value === 'string' ? output.value : JSON.stringify(output.value);
  return { text, is_error: output.type.startsWith('error') };
}

function toolCalls({ calls }: FullReply): LanguageModelV3ToolCall[] {
  return calls.map(({ id, tool, args }) => ({
    type: 'tool-call',
    toolCallId: id,
    toolName: tool,
    input: args,
  }));
}

function ending({ finish, usage }: FullReply): {
  finishReason: LanguageModelV3FinishReason;
  usage: LanguageModelV3Usage;
} {
  return {
    finishReason: { unified: finish === 'tool_calls' ? 'tool-calls' : finish, raw: finish },
    usage: {
      inputTokens: {
        total: usage.input_tokens,
        noCache: usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        cacheRead: usage.cache_read_tokens,
        cacheWrite: usage.cache_write_tokens,
      },
      outputTokens: {
        total: usage.output_tokens,
        text: usage.output_tokens - usage.reasoning_tokens,
        reasoning: usage.reasoning_tokens,
      },
    },
  };
}

function toStream(reply: FullReply): ReadableStream<LanguageModelV3StreamPart> {
  return new ReadableStream({
    start(controller) {
      controller.enqueue({ type: 'stream-start', warnings: [] });
      if (reply.text) {
        controller.enqueue({ type: 'text-start', id: 'text' });
        controller.enqueue({ type: 'text-delta', id: 'text', delta: reply.text });
        controller.enqueue({ type: 'text-end', id: 'text' });
      }
      for (const call of toolCalls(reply)) controller.enqueue(call);
      controller.enqueue({ type: 'finish', ...ending(reply) });
      controller.close();
    },
  });
}
