import { resolve } from 'node:path';
import type { DataConverter, PayloadCodec } from '@temporalio/common';
import { z } from 'zod';
import { DelegateError } from '../../core/errors.js';
import { isObject } from '../../core/text/json.js';
import { checkFields, type Findings, nearest, type Place, placeIn } from './place.js';
import { readSource } from './source.js';

const KEY = 'dataConverter';

const codec = z.custom<PayloadCodec>(
  (value) => isObject(value) && typeof value.encode === 'function' && typeof value.decode === 'function',
  'expected a codec, with encode and decode methods',
);

export function readDataConverter(written: unknown, folder: string, place: Place): DataConverter | undefined {
  if (written === undefined) return undefined;
  const path = z.string().transform((relative) => resolve(folder, relative));
  const shape = { payloadCodecs: z.array(codec), payloadConverterPath: path, failureConverterPath: path };
  return checkFields(shape, written, place);
}

/**
 * Returns the converter that a worker in this folder would use, without loading the worker's code. Mistakes in
 * other keys are ignored. A misspelt `dataConverter` key throws, because ignoring it would send tasks unencrypted.
 */
export async function configuredDataConverter(file: string | undefined): Promise<DataConverter | undefined> {
  const { value, name, folder } = await readSource(file, process.cwd(), process.env);
  const findings: Findings = { errors: [], warnings: [] };
  const root = placeIn(name, findings);
  const meant = isObject(value)
    ? Object.fromEntries(Object.entries(value).filter(([key]) => nearest(key, [KEY])))
    : value;
  const converter = readDataConverter(
    checkFields({ [KEY]: z.unknown() }, meant, root)[KEY],
    folder,
    root.at(KEY),
  );
  if (findings.errors.length > 0) throw new DelegateError('invalid_argument', findings.errors.join('\n'));
  return converter;
}
