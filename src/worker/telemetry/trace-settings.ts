import { quote } from '../../core/text/text.js';

export interface TraceSettings {
  protocol: 'http/protobuf' | 'http/json';
  /** Whether spans carry tasks, messages, arguments and results. */
  content: boolean;
}

/**
 * Whether OpenTelemetry's standard variables ask for traces. They are often set for a whole cluster, so
 * what cannot be honoured is a warning. The exporter reads the address, headers and certificates itself.
 */
export function traceSettings(
  env: NodeJS.ProcessEnv,
  warn: (message: string) => void,
): TraceSettings | undefined {
  const read = (name: string): string | undefined => env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
  const otlp = (name: string): string | undefined =>
    read(`EXPORTER_OTLP_TRACES_${name}`) ?? read(`EXPORTER_OTLP_${name}`);

  const endpoint = otlp('ENDPOINT');
  const exporters = (read('TRACES_EXPORTER') ?? 'otlp').split(/\s*,\s*/);
  if (endpoint === undefined || read('SDK_DISABLED') === 'true' || !exporters.includes('otlp')) {
    return undefined;
  }

  const protocol = otlp('PROTOCOL') ?? 'http/protobuf';
  if (protocol !== 'http/protobuf' && protocol !== 'http/json') {
    warn(
      `Traces are off: the OTLP protocol ${quote(protocol)} is not supported. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ` +
        'to http/protobuf, and the endpoint to the collector’s HTTP port, usually 4318.',
    );
    return undefined;
  }
  if (!/^https?:\/\//.test(endpoint) || !URL.canParse(endpoint)) {
    warn('Traces are off: the OTLP endpoint must be a URL, such as http://127.0.0.1:4318.');
    return undefined;
  }
  const capture = read('INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT') ?? '';
  return { protocol, content: ['true', 'span_only', 'span_and_event'].includes(capture) };
}
