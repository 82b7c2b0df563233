// A run's copy in an S3 bucket, and the lease on it.
export { mirrorAccess, mirrorAccessSchema, type MirrorAccess } from './location.js'
export { manifestNoteSchema, openMirror } from './open.js'
export { MirrorStore } from './store.js'
