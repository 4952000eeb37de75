"""What every stage needs: configs, errors, input files, outputs and progress."""
