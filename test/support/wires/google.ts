import type { Message, ReplyPart } from '../../../src/core/stored/message.js';
import { parseJson } from '../../../src/core/text/json.js';
import { pieces, textIn, toolResult, type Wire } from './wire.js';

const PATH = /\/models\/(.+):streamGenerateContent$/;
const STATUSES: Record<number, string> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  503: 'UNAVAILABLE',
};

function partOf({ functionCall: call, thought, text }: any): ReplyPart {
  if (!call) return { type: thought ? 'reasoning' : 'text', text };
  return { type: 'tool_call', call_id: call.id, tool: call.name, args_json: JSON.stringify(call.args) };
}

function errorBody(code: number, message: string) {
  return {
    error: { code, message, status: STATUSES[code] ?? (code >= 500 ? 'INTERNAL' : 'INVALID_ARGUMENT') },
  };
}

/** The Gemini API. */
export const google: Wire = {
  path: PATH,
  namedEvents: false,

  read(body, path) {
    const { systemInstruction: system } = body;
    const messages: Message[] = system ? [{ role: 'system', text: textIn(system.parts) }] : [];
    for (const { role, parts } of body.contents) {
      if (role === 'model') {
        messages.push({ role: 'assistant', parts: parts.map(partOf) });
        continue;
      }
      for (const { text, functionResponse: result, inlineData } of parts) {
        if (inlineData) continue;
        messages.push(
          result ? toolResult(messages, result.id, result.response.content) : { role: 'user', text },
        );
      }
    }
    return {
      model: PATH.exec(path)?.[1] ?? '',
      messages,
      images: body.contents
        .flatMap(({ parts }: any) => parts.flatMap((part: any) => part.functionResponse?.parts ?? [part]))
        .flatMap((part: any) => part.inlineData ?? []),
      tools: (body.tools?.[0]?.functionDeclarations ?? []).map((tool: any) => tool.name),
      toolChoice: body.toolConfig?.functionCallingConfig?.mode === 'NONE' ? 'none' : 'auto',
    };
  },

  write({ model, reasoning, signature, text, calls, finish, usage }) {
    const chunk = (parts: object[], finishReason?: string) => ({
      candidates: [{ content: { role: 'model', parts }, finishReason, index: 0 }],
      modelVersion: model,
    });
    // The signature rides on the first call, or else on a last, empty piece of text.
    const signed = reasoning === undefined ? {} : { thoughtSignature: signature };
    const last = calls.map(({ id, tool, args }, index) => ({
      functionCall: { id, name: tool, args: parseJson(args) ?? args },
      ...(index === 0 && signed),
    }));
    return {
      content: [
        ...(reasoning === undefined ? [] : [chunk([{ text: reasoning, thought: true }])]),
        ...pieces(text).map((piece) => chunk([{ text: piece }])),
      ],
      ending: [
        {
          ...chunk(
            last.length > 0 ? last : [{ text: '', ...signed }],
            finish === 'length' ? 'MAX_TOKENS' : 'STOP',
          ),
          usageMetadata: {
            promptTokenCount: usage.input_tokens,
            cachedContentTokenCount: usage.cache_read_tokens,
            candidatesTokenCount: usage.output_tokens - usage.reasoning_tokens,
            thoughtsTokenCount: usage.reasoning_tokens,
            totalTokenCount: usage.input_tokens + usage.output_tokens,
          },
        },
      ],
    };
  },

  errorBody,
  errorEvent: errorBody,
};
