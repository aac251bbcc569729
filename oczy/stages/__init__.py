"""One module for each stage, with a `build` function. `oczy.pipeline.graph` declares them."""
