"""Internal. One module per stage, each with a `build` function. `oczy.graph` chains them."""
