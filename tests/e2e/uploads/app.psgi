use v5.36;

use Digest::SHA;
use Encode         qw(decode);
use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../../configs/kits/perl/lib';

use GraphQL::Subgraph qw(read_sdl);

sub summarize ($file) {
    my $digest = Digest::SHA->new('sha256')->addfile($file->path)->hexdigest;
    return join q{ }, decode('UTF-8', $file->filename), $file->content_type, $digest;
}

my $root = { store => sub ($args, @) { return [ map { summarize($_) } @{ $args->{album}{photos} } ] } };

GraphQL::Subgraph->new(sdl => read_sdl(dirname(__FILE__) . '/schema.graphql'), root => $root)->to_app;
