import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { Payload, PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';

const { Payload: PayloadMessage } = proto.temporal.api.common.v1;
const ENCODING = 'binary/aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const text = (bytes?: Uint8Array): string => Buffer.from(bytes ?? []).toString();

/** Encrypts with the key named `current`, and decrypts with whichever of the 32-byte `keys` a payload names. */
export function encryptionCodec(current: string, keys: Map<string, Uint8Array>): PayloadCodec {
  function keyNamed(name: string): Uint8Array {
    const key = keys.get(name);
    if (key?.length !== 32) throw new Error(`There is no 32-byte key named "${name}".`);
    return key;
  }
  const currentKey = keyNamed(current);

  function encrypt(payload: Payload): Payload {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', currentKey, nonce);
    const body = [cipher.update(PayloadMessage.encode(payload).finish()), cipher.final()];
    return {
      metadata: { encoding: Buffer.from(ENCODING), key: Buffer.from(current) },
      data: Buffer.concat([nonce, ...body, cipher.getAuthTag()]),
    };
  }

  function decrypt(payload: Payload): Payload {
    const { metadata, data } = payload;
    // What was stored before the codec came stays readable.
    if (!data || text(metadata?.encoding) !== ENCODING) return payload;
    const key = keyNamed(text(metadata?.key));
    const nonce = data.subarray(0, NONCE_BYTES);
    const decipher = createDecipheriv('aes-256-gcm', key, nonce, { authTagLength: TAG_BYTES });
    decipher.setAuthTag(data.subarray(-TAG_BYTES));
    const body = decipher.update(data.subarray(NONCE_BYTES, -TAG_BYTES));
    return PayloadMessage.decode(Buffer.concat([body, decipher.final()]));
  }

  return {
    encode: async (payloads) => payloads.map(encrypt),
    decode: async (payloads) => payloads.map(decrypt),
  };
}
