export { encode, LongList, setOwn, type Encoded } from './encode.js'
export { fingerprinter } from './fingerprint.js'
export { encodeThrown, rebuildThrown, unwrap } from './thrown.js'
export { ValueStore } from './value-store.js'
