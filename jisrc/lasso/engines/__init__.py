"""The engines that solve the masked Lasso. `jisrc.lasso.engine` says what one is."""
