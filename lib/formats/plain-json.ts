interface Style {
  indent?: number
  /** How bytes are shown. Default: in base64. */
  bytes?: (bytes: Uint8Array) => string
}

/** Any storable value as JSON with no tags, for a reader that will not need its types back. */
export function toPlainJson(value: unknown, { indent, bytes = base64 }: Style = {}): string {
  function plain(this: Record<string, unknown>, key: string, item: unknown): unknown {
    const original = this[key]
    if (original instanceof Uint8Array) return bytes(original)
    if (item instanceof Map || item instanceof Set) return [...item]
    if (typeof item === 'bigint' || (typeof item === 'number' && !Number.isFinite(item))) return String(item)
    return typeof item === 'string' ? item.toWellFormed() : item
  }
  return JSON.stringify(value ?? null, plain, indent)
}

function base64(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString('base64')
}
