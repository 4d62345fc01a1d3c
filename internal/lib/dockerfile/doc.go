// Package dockerfile reads a task's Dockerfile and ignore file with Docker's own parsers, and lowers the Dockerfile to
// instructions that the classic builder of every supported engine understands.
//
// Tasks are written for BuildKit, but an engine's own BuildKit is as old as the engine: that of Docker 20.10 has no
// here-documents unless it can fetch a front end from a registry. Lowering gives one result on every engine. It also
// names each image by its id, so a build pulls nothing and needs no credentials. A file that uses nothing of BuildKit's is
// not lowered (classic.go).
//
// Whatever cannot be lowered is refused with its line (support.go). Start reading at lower.go.
package dockerfile
