prompt: Say hello.
