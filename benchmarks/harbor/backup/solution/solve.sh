#!/bin/sh
sh stash.sh customers
